mod judges;
mod named;
mod paths;
mod properties;
mod secrets;

use std::collections::BTreeSet;

use anteroom_policy::config::*;

use super::*;

fn catalogue(config: &str) -> Catalogue {
    Catalogue::new(&toml::from_str(config).unwrap())
}

fn tree() -> PathList {
    let files = [
        "bare/HEAD",
        "bare/objects/x",
        "bare/refs/x",
        "env/pyvenv.cfg",
        "Cargo.toml",
        "src/objects/x",
        "src/refs/x",
    ];
    files.into_iter().collect()
}

fn surface(path: &str) -> Surface {
    catalogue("")
        .classify(path.as_ref(), Kind::File, &tree())
        .unwrap_or_else(|| panic!("{path} is ordinary"))
}

fn verdict(path: &str, host: Option<&str>, proposed: &str) -> Verdict {
    surface(path).judge().unwrap().judge(&Proposal {
        path: path.as_ref(),
        host: host.map(str::as_bytes),
        proposed: Some(proposed.as_bytes()),
        known: &[],
        called_scripts: &BTreeSet::from(["lint".to_owned()]),
        tree: &tree(),
    })
}

fn placeholders() -> Placeholders {
    Placeholders::new([7; 32], &["SHOWN_KEY".to_owned()])
}
