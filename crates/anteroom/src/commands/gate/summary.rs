//! What a report says to a person, before any format. Words from a branch are kept apart from ours.

use std::path::Path;

use anteroom_base::Escaped;
use anteroom_gate::{
    Attested, Clearance, FOLDER, FileOrigin, GatedSurface, Origin, Report, StatementReport,
    SurfaceChange,
};

pub struct Summary<'a> {
    pub title: String,
    pub passed: bool,
    pub sections: Vec<Section<'a>>,
    pub next_step: Option<String>,
}

pub struct Section<'a> {
    pub topic: Topic,
    pub note: Option<String>,
    pub items: Vec<Item<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Unreleased,
    BadStatements,
    Released,
    Flagged,
    Evidence,
    Provenance,
}

pub struct Item<'a> {
    pub path: Option<&'a Path>,
    pub spans: Vec<Span>,
}

pub enum Span {
    Ours(&'static str),
    /// A name, key or reason, with control characters escaped. Each format keeps it from being markup.
    Theirs(String),
}

/// A longer reason or value is cut. JSON has all of it.
const MAX_CHARS: usize = 500;
const MAX_FINDINGS: usize = 10;

impl<'a> Summary<'a> {
    pub fn of_gate(report: &'a Report) -> Self {
        let sound = report
            .statements
            .iter()
            .filter(|it| !it.standing.fails_the_gate())
            .map(statement);
        let approvals = report.approvals.iter().map(|approval| {
            let standing = approval.uncounted.map_or("valid", |why| why.explanation());
            let spans = vec![
                Span::Ours("approval from "),
                theirs(&approval.by),
                Span::Ours(": "),
                Span::Ours(standing),
            ];
            Item { path: None, spans }
        });
        let released = report
            .surfaces
            .iter()
            .filter(|surface| surface.release.is_some());
        let sections = [
            Section::new(Topic::Unreleased, report.waiting().map(gated)),
            Section::new(Topic::BadStatements, report.bad_statements().map(statement)),
            Section::new(Topic::Released, released.map(gated)),
            Section::new(Topic::Flagged, report.flagged.iter().map(surface)),
            Section::new(Topic::Evidence, sound.chain(approvals)),
            provenance(&report.files),
        ];
        let title = match (report.passed, report.files.len()) {
            (true, 0) => "The gate passes: the commits change nothing against the base",
            (true, _) => "The gate passes",
            (false, _) => "The gate asks for review",
        };
        let next_step = "To pass, have this exact commit approved on the forge. Or a listed signer runs \
                         `anteroom attest --release PATH --reason TEXT` and commits the statement.";
        Self::new(
            title.into(),
            report.passed,
            sections,
            (!report.passed).then(|| next_step.into()),
        )
    }

    pub fn of_attested(attested: &'a Attested) -> Self {
        let releases = attested.releases.iter().map(|release| {
            let mut item = Item::about(&release.path, []);
            item.spans.extend(released_by(&release.by, &release.reason));
            item
        });
        let sections = [
            Section::new(Topic::Unreleased, attested.unreleased.iter().map(surface)),
            Section::new(Topic::Released, releases),
            provenance(&attested.files),
        ];
        let mut steps = Vec::new();
        if !attested.unreleased.is_empty() {
            steps.push(
                "Release a surface that you have read with `anteroom attest --release PATH --reason TEXT`."
                    .into(),
            );
        }
        if attested.signer.is_none() {
            steps.push(format!(
                "The gate believes this key only once the base's anteroom.toml lists it: `gate.signers.NAME.keys = [\"{}\"]`.",
                attested.key
            ));
        }
        steps.push(format!(
            "Commit the statement: `git add :/{FOLDER} && git commit -m Attest`."
        ));
        let title = format!("Wrote {}", attested.statement.display());
        Self::new(
            title,
            attested.unreleased.is_empty(),
            sections,
            Some(steps.join("\n")),
        )
    }

    fn new(
        title: String,
        passed: bool,
        sections: impl IntoIterator<Item = Section<'a>>,
        next_step: Option<String>,
    ) -> Self {
        let sections = sections
            .into_iter()
            .filter(|section| !section.items.is_empty())
            .collect();
        Self {
            title,
            passed,
            sections,
            next_step,
        }
    }
}

impl<'a> Section<'a> {
    fn new(topic: Topic, items: impl Iterator<Item = Item<'a>>) -> Self {
        Self {
            topic,
            note: None,
            items: items.collect(),
        }
    }
}

impl Topic {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Unreleased => "Surfaces that need a release",
            Self::BadStatements => "Statements that are refused",
            Self::Released => "Released surfaces",
            Self::Flagged => "Flagged files, which need no release",
            Self::Evidence => "Statements and approvals",
            Self::Provenance => "Provenance",
        }
    }
}

impl<'a> Item<'a> {
    fn about<const N: usize>(path: &'a Path, rest: [Span; N]) -> Self {
        let name = Span::Theirs(Escaped::path(path).to_string());
        Self {
            path: Some(path),
            spans: [name].into_iter().chain(rest).collect(),
        }
    }

    /// The item as one line, with `quote` applied to the words that are not ours.
    pub fn render(&self, quote: impl Fn(&str) -> String) -> String {
        let render = |span: &Span| match span {
            Span::Ours(text) => (*text).to_owned(),
            Span::Theirs(text) => quote(text),
        };
        self.spans.iter().map(render).collect()
    }
}

fn surface(change: &SurfaceChange) -> Item<'_> {
    let kind = [
        Span::Ours(" ("),
        Span::Ours(change.change.as_str()),
        Span::Ours("): run by "),
    ];
    let mut item = Item::about(&change.path, kind);
    item.spans.extend([
        theirs(&change.consumer),
        Span::Ours(" on "),
        theirs(&change.trigger),
    ]);
    for (at, finding) in change.findings.iter().take(MAX_FINDINGS).enumerate() {
        let text = finding.value.as_ref().map_or(finding.key.clone(), |value| {
            format!("{} = {value}", finding.key)
        });
        item.spans.extend([
            Span::Ours(if at == 0 { "; held for " } else { ", " }),
            theirs(&text),
        ]);
    }
    item.spans
        .extend((change.findings.len() > MAX_FINDINGS).then_some(Span::Ours(" and more")));
    item
}

fn gated(gated: &GatedSurface) -> Item<'_> {
    let mut item = surface(&gated.change);
    match (&gated.release, gated.uncounted) {
        (Some(Clearance::Statement { by, reason }), _) => {
            item.spans.extend(released_by(by, reason))
        }
        (Some(Clearance::Approval { by }), _) => item
            .spans
            .extend([Span::Ours("; approved by "), theirs(by)]),
        (None, Some(why)) => item.spans.extend([
            Span::Ours("; its release is "),
            Span::Ours(why.explanation()),
        ]),
        (None, None) => {}
    }
    item
}

fn released_by(by: &str, reason: &str) -> [Span; 4] {
    [
        Span::Ours("; released by "),
        theirs(by),
        Span::Ours(": "),
        theirs(reason),
    ]
}

fn statement(statement: &StatementReport) -> Item<'_> {
    let mut item = Item::about(&statement.path, []);
    item.spans.extend(
        statement
            .signer
            .iter()
            .flat_map(|signer| [Span::Ours(" from "), theirs(signer)]),
    );
    item.spans.extend([
        Span::Ours(": "),
        Span::Ours(statement.standing.explanation()),
    ]);
    item
}

fn provenance(files: &[FileOrigin]) -> Section<'_> {
    let of = |origin| files.iter().filter(move |file| file.origin == origin);
    let items = Origin::ALL.into_iter().flat_map(of).map(|file| {
        let mut item = Item::about(
            &file.path,
            [Span::Ours(": "), Span::Ours(file.origin.as_str())],
        );
        if let Some(run) = &file.run {
            let link = if file.origin == Origin::Agent {
                ", in run "
            } else {
                ", during run "
            };
            item.spans.extend([
                Span::Ours(link),
                theirs(run.id.as_str()),
                Span::Ours(" of "),
                theirs(&run.program),
            ]);
        }
        item
    });
    let counts = Origin::ALL.map(|origin| format!("{} {}", of(origin).count(), origin.as_str()));
    Section {
        note: Some(format!("Changed files: {}.", counts.join(", "))),
        ..Section::new(Topic::Provenance, items)
    }
}

fn theirs(text: &str) -> Span {
    let cut = text
        .char_indices()
        .nth(MAX_CHARS)
        .map(|(end, _)| format!("{}…", &text[..end]));
    Span::Theirs(Escaped::new(cut.as_deref().unwrap_or(text)).to_string())
}
