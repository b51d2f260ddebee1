//! Findings as SARIF 2.1.0, for code-scanning services.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anteroom_residue::{Finding, Report, Skipped, Source};
use serde_json::{Value, json};

use super::text;
use crate::sarif::{log, uri};

pub fn print(report: &Report) -> io::Result<()> {
    let rules: BTreeMap<_, _> = report.findings.iter().map(rule).collect();
    let run = json!({
        "results": report.findings.iter().map(result).collect::<Vec<_>>(),
        "invocations": [{
            "executionSuccessful": report.skipped.is_empty(),
            "toolExecutionNotifications": report.skipped.iter().map(notification).collect::<Vec<_>>(),
        }],
    });
    writeln!(io::stdout().lock(), "{:#}", log(rules, run))
}

fn rule(finding: &Finding) -> (&str, String) {
    match finding.secret.source {
        Source::Rule => (&finding.secret.name, finding.secret.title()),
        _ => ("known-value", "a known secret value".into()),
    }
}

fn result(finding: &Finding) -> Value {
    let Finding {
        secret,
        path,
        layers,
        ..
    } = finding;
    let region = match finding.line {
        Some(line) => json!({ "startLine": line }),
        None => json!({ "byteOffset": finding.offset }),
    };
    let message = format!(
        "A copy of {} ({}). {}",
        secret.title(),
        text::form(layers),
        secret.rotation()
    );
    json!({
        "ruleId": rule(finding).0,
        "level": "error",
        "message": { "text": message },
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri(path) }, "region": region } }],
        "partialFingerprints": { "secret/v1": secret.fingerprint },
        "properties": finding,
    })
}

fn notification(skipped: &Skipped) -> Value {
    json!({
        "level": "warning",
        "message": { "text": skipped.reason },
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri(&skipped.path) } } }],
    })
}
