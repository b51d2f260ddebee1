//! A summary as SARIF 2.1.0, for code-scanning services.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::summary::{Item, Summary, Topic};
use crate::sarif::{log, uri};

const RULES: [(Topic, &str); 2] = [
    (Topic::Unreleased, "unreleased-surface"),
    (Topic::BadStatements, "refused-statement"),
];

pub fn write(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let level = if summary.passed { "warning" } else { "error" };
    let results = RULES.iter().flat_map(|(topic, id)| {
        let sections = summary
            .sections
            .iter()
            .filter(move |section| section.topic == *topic);
        sections
            .flat_map(|section| &section.items)
            .map(move |item| result(id, level, item))
    });
    let rules = RULES.map(|(topic, id)| (id, topic.heading()));
    writeln!(
        out,
        "{:#}",
        log(rules, json!({ "results": results.collect::<Vec<_>>() }))
    )
}

fn result(rule: &str, level: &str, item: &Item) -> Value {
    // Brackets would make a link, and braces a placeholder.
    let literal = |text: &str| {
        let text = text
            .replace('\\', r"\\")
            .replace('[', r"\[")
            .replace(']', r"\]");
        text.replace('{', "{{").replace('}', "}}")
    };
    let place =
        json!({ "artifactLocation": { "uri": item.path.map(uri) }, "region": { "startLine": 1 } });
    json!({
        "ruleId": rule,
        "level": level,
        "message": { "text": item.render(literal) },
        "locations": [{ "physicalLocation": place }],
    })
}
