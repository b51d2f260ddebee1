//! What every report in SARIF 2.1.0 has in common.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

/// A log of one run, which has `keys` beside its tool. Each rule is an id and its title.
pub fn log(
    rules: impl IntoIterator<Item = (impl Serialize, impl Serialize)>,
    keys: Value,
) -> Value {
    let rules = rules
        .into_iter()
        .map(|(id, title)| json!({ "id": id, "shortDescription": { "text": title } }));
    let rules: Vec<_> = rules.collect();
    let mut run = keys;
    run["tool"] = json!({ "driver": { "name": "anteroom", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
    json!({ "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run] })
}

/// A relative path becomes a relative reference, in which a bare colon would end a scheme.
pub fn uri(path: &Path) -> String {
    let Ok(url) = Url::from_file_path(Path::new("/").join(path)) else {
        return String::new();
    };
    if path.is_absolute() {
        url.into()
    } else {
        url.path()[1..].replace(':', "%3A")
    }
}
