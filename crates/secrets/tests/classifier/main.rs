//! The classifier's decisions. Secrets are made at run time, so no file holds what looks like one.

mod context;
mod files;
mod formats;
mod hiding;
mod keys;

/// Returns the format and the text of each credential that a scan would report in `text`.
fn found(text: &str) -> Vec<(&'static str, &str)> {
    let tokens = anteroom_secrets::find(text.as_bytes())
        .into_iter()
        .filter(|token| token.has_valid_checksum());
    tokens
        .map(|token| (token.format.id, &text[token.span]))
        .collect()
}

/// Returns letters and digits that look generated, and are the same on every run.
fn generated(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(length as u64);
    let group = |_| [random.uppercase(), random.lowercase(), random.digit(10)];
    (0..length).flat_map(group).take(length).collect()
}
