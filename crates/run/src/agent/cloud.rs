//! The person's credentials for AWS and Google Cloud, kept outside and used for their models alone.

use std::collections::{BTreeMap, BTreeSet};

use anteroom_base::{Escaped, Secret};
use anteroom_broker::placeholder;
use anteroom_policy::agents::providers::Provider;
use anteroom_policy::credentials::{AwsScope, CredentialSection, Origin};
use anteroom_policy::environment::{Format, NamePattern, PathTemplate};
use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::provider::Destination;
use super::settings;
use crate::Draft;

const USUAL_AWS_REGION: &str = "us-east-1";
const AWS_KEY: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];
const AWS_PLACES: [&str; 3] = [
    "AWS_PROFILE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
];
/// With one of these, a profile's account is not that of the key which stands beside it.
const INDIRECT: [&str; 4] = [
    "role_arn",
    "credential_process",
    "sso_session",
    "sso_start_url",
];
const GOOGLE_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

/// Returns a region's or a project's name, if it is fit to be part of a host's name or of a path.
pub(super) fn label<'a>(value: &'a str, what: &str) -> Result<&'a str> {
    let value = value.trim();
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    ensure!(
        is_plain && !value.is_empty(),
        "its {what} has something other than letters, digits and dashes"
    );
    Ok(value)
}

/// Finds the region as AWS's own libraries do, and gives it to the run, which has no `~/.aws`.
pub(super) fn aws_region(draft: &mut Draft, provider: &Provider) -> Result<String> {
    let config = aws_profile(draft, "$AWS_CONFIG_FILE", "profile ")?;
    let region = (provider.region_setting.iter())
        .find_map(|at| draft.agent_settings.text(at))
        .or(draft.inherited_text("AWS_REGION"))
        .or(draft.inherited_text("AWS_DEFAULT_REGION"))
        .or(config["region"].as_str())
        .unwrap_or(USUAL_AWS_REGION);
    let region = label(region, "region")?.to_owned();
    draft.set("AWS_REGION", &region, "the region of your model");
    Ok(region)
}

/// Returns the section of the person's AWS profile in one of their two files, or `null`.
fn aws_profile(draft: &Draft, file: &str, prefix: &str) -> Result<Value> {
    let Some(path) = PathTemplate::new(file).expand(&draft.inherited, &draft.place.dirs.home)
    else {
        return Ok(Value::Null);
    };
    let shown = Escaped::path(&path);
    ensure!(
        !draft.programs().could_be_planted(&path),
        "the agent can write {shown}, which may name a program"
    );
    let content = settings::read_bytes(&path)?.unwrap_or_default();
    let sections = Format::Ini
        .parse(&content)
        .with_context(|| format!("{shown} cannot be read"))?;
    let name = draft
        .inherited_text("AWS_PROFILE")
        .unwrap_or("default")
        .to_lowercase();
    let found = sections
        .get(format!("{prefix}{name}"))
        .or(sections.get(&name));
    Ok(found.cloned().unwrap_or_default())
}

/// Has the broker sign the run's requests to these servers. The agent signs with a placeholder.
pub(super) fn bind_aws(
    draft: &mut Draft,
    destinations: &[Destination],
    region: &str,
    service: &str,
) -> Result<()> {
    if draft.is_let_in(AWS_KEY[1]) {
        let name = AWS_KEY[1];
        draft.weakened.push(format!(
            "{name} is passed in, so the agent and all that it runs can read it"
        ));
        return Ok(());
    }
    draft.wiring.used.extend(AWS_KEY.iter().chain(&AWS_PLACES));
    let section = CredentialSection {
        from: aws_key(draft)?,
        variables: AWS_KEY[..2].iter().map(ToString::to_string).collect(),
        aws: Some(AwsScope {
            region: region.to_owned(),
            service: service.to_owned(),
        }),
        ..CredentialSection::given(Secret::new([]), Vec::new(), None)
    };
    add(draft, &format!("aws.{service}"), destinations, &section)
}

/// Finds the key that AWS's libraries would use. What needs a login or a role is left to AWS's own
/// command, which the broker runs when the key is due.
fn aws_key(draft: &Draft) -> Result<Origin> {
    let given = |parts: [Option<&str>; 3]| {
        parts[0].and(parts[1])?;
        let joined = Vec::from_iter(parts.into_iter().flatten().map(str::trim)).join(":");
        Some(Origin::Given(Secret::new(joined)))
    };
    let profile = draft.inherited_text("AWS_PROFILE");
    if let Some(key) = given(AWS_KEY.map(|name| draft.inherited_text(name))) {
        ensure!(
            profile.is_none(),
            "both AWS_PROFILE and AWS_ACCESS_KEY_ID are set, and may be of two accounts (unset one)"
        );
        return Ok(key);
    }
    let config = aws_profile(draft, "$AWS_CONFIG_FILE", "profile ")?;
    let stored = aws_profile(draft, "$AWS_SHARED_CREDENTIALS_FILE", "")?;
    let is_direct = INDIRECT
        .iter()
        .all(|key| config[key].is_null() && stored[key].is_null());
    let in_file =
        |section: &Value| given(AWS_KEY.map(|name| section[name.to_lowercase()].as_str()));
    if is_direct && let Some(key) = in_file(&stored).or_else(|| in_file(&config)) {
        return Ok(key);
    }
    let mut words = command(draft, "aws", &AWS_PLACES)
        .context("no key for AWS was found, and `aws` is not installed")?;
    words.extend(["configure", "export-credentials", "--format", "process"].map(String::from));
    Ok(Origin::Command(words))
}

/// Returns the words that start one of the person's programs with these variables, which the agent's
/// settings may have set and the launcher's environment may lack.
fn command(draft: &Draft, program: &str, variables: &[&str]) -> Option<Vec<String>> {
    let program = draft.programs().find(program)?.to_str()?.to_owned();
    let assigned = |name: &&str| Some(format!("{name}={}", draft.inherited_text(name)?));
    let words = ["/usr/bin/env".to_owned()].into_iter();
    Some(
        words
            .chain(variables.iter().filter_map(assigned))
            .chain([program])
            .collect(),
    )
}

/// Returns each `HOST/PATH` at which Vertex AI serves the person's projects' models. The token is good
/// for all of Google Cloud, so it goes nowhere else.
pub(super) fn vertex_places(
    draft: &Draft,
    projects: &[String],
    regions: &[NamePattern],
    usual_region: &str,
) -> Result<Vec<String>> {
    let projects: BTreeSet<_> = projects
        .iter()
        .filter_map(|name| draft.inherited_text(name))
        .collect();
    ensure!(!projects.is_empty(), "no project is set");
    let names = draft.inherited.keys();
    let names: Vec<_> = names
        .filter(|name| regions.iter().any(|it| it.matches(name)))
        .collect();
    let mut chosen: BTreeSet<_> = names
        .iter()
        .filter_map(|name| draft.inherited_text(name))
        .collect();
    // The first pattern is the variable for all models, and the others are for one each.
    if !names
        .iter()
        .any(|name| regions.first().is_some_and(|it| it.matches(name)))
    {
        chosen.insert(usual_region);
    }
    let mut places = Vec::new();
    for region in chosen {
        let region = label(region, "region")?;
        let host = match region {
            "global" => "aiplatform.googleapis.com".to_owned(),
            "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
            _ => format!("{region}-aiplatform.googleapis.com"),
        };
        for project in &projects {
            let project = project.trim();
            places.push(format!(
                "{host}/v1/projects/{project}/locations/{region}/publishers"
            ));
        }
    }
    Ok(places)
}

/// Has the broker add a token from `gcloud`. The agent holds its placeholder in the variable `token`.
pub(super) fn bind_google(
    draft: &mut Draft,
    destinations: &[Destination],
    token: &str,
) -> Result<()> {
    if let Some(file) = draft.inherited_text(GOOGLE_FILE) {
        ensure!(
            !draft.programs().could_be_planted(file.as_ref()),
            "{GOOGLE_FILE} is a relative path or a file that the agent can write (move it out of the project)"
        );
    }
    let mut words =
        command(draft, "gcloud", &[GOOGLE_FILE]).context("`gcloud` is not installed")?;
    words.extend(["auth", "application-default", "print-access-token"].map(String::from));
    let hosts = destinations.iter().map(|it| it.server.endpoint.rule());
    let paths = destinations.iter().map(|it| it.path.clone());
    let section = CredentialSection {
        from: Origin::Command(words),
        paths: paths.filter(|path| !path.is_empty()).collect(),
        ..CredentialSection::given(Secret::new([]), hosts.collect(), None)
    };
    check_tls(destinations)?;
    draft.wiring.used.push(GOOGLE_FILE);
    draft
        .config
        .credentials
        .insert("google.vertex".into(), section);
    draft.set(
        token,
        placeholder("google.vertex"),
        "a placeholder; the token stays outside",
    );
    draft.wiring.has_credential = true;
    Ok(())
}

/// Adds `section` as one credential for the servers that it may use whole, and as one more for each
/// path that it may only read.
fn add(
    draft: &mut Draft,
    name: &str,
    destinations: &[Destination],
    section: &CredentialSection,
) -> Result<()> {
    check_tls(destinations)?;
    let mut sections: BTreeMap<String, CredentialSection> = BTreeMap::new();
    for (number, Destination { server, path }) in destinations.iter().enumerate() {
        let mut section = section.clone();
        let mut name = name.to_owned();
        if !path.is_empty() {
            name += &format!(".{number}");
            section.paths = vec![path.clone()];
            section.methods = vec!["GET".into()];
            section.variables.clear();
        }
        sections
            .entry(name)
            .or_insert(section)
            .hosts
            .push(server.endpoint.rule());
    }
    draft.config.credentials.extend(sections);
    draft.wiring.has_credential = true;
    Ok(())
}

fn check_tls(destinations: &[Destination]) -> Result<()> {
    ensure!(
        destinations.iter().all(|it| it.server.tls),
        "its base URL has no TLS, and the broker sends no credential without"
    );
    Ok(())
}
