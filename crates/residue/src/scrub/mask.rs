//! What takes a value's place.
//!
//! A mask has the length of what it covers, so offsets and length prefixes stay true, and it is made
//! of characters that need no escape in JSON, a URL or a shell.

use anteroom_secrets::Format;

use crate::search::{Hit, Hits, Search};
use crate::{Layer, Source};

use super::Change;

/// Returns the first of `layers` that a mask cannot be written under.
pub fn obstacle(layers: &[Layer]) -> Option<Layer> {
    let inner = layers.strip_prefix(&[Layer::Utf16]).unwrap_or(layers);
    inner.iter().copied().find(|layer| {
        !matches!(
            layer,
            Layer::JsonEscape | Layer::Percent | Layer::HtmlEntity
        )
    })
}

/// Returns the copies in `source` that `change` is to mask, in order.
pub fn targets(
    search: &mut Search<'_>,
    change: &Change,
    source: &mut dyn std::io::Read,
    size: u64,
) -> std::io::Result<Vec<Hit>> {
    let mut hits = Hits::default();
    let mut ended = Ok(());
    search.within_limits(size, &mut hits, |search, hits| {
        ended = search.stream(source, hits)
    });
    hits.list.retain(|hit| {
        change.secrets.contains(&hit.identity.fingerprint) && obstacle(&hit.layers).is_none()
    });
    ended.map(|()| hits.list)
}

/// Overwrites `copy`, the bytes of a hit. `before` is the byte before them.
pub fn cover(copy: &mut [u8], before: Option<u8>, hit: &Hit) {
    // The fingerprint keeps two secrets apart, as a unique column needs.
    let label = format!("REDACTED_{}", hit.identity.fingerprint);
    let mut mask = label.bytes().chain(std::iter::repeat(b'x'));
    if copy.iter().all(u8::is_ascii_digit) {
        // It may be a JSON number.
        return copy.fill(b'9');
    }
    let is_key = hit.identity.source == Source::Rule
        && Format::by_id(&hit.identity.name).is_some_and(Format::is_key);
    let is_wide = hit.layers.first() == Some(&Layer::Utf16);
    let mut escaped = u8::from(before == Some(b'\\') && b"bfnrt/".contains(&copy[0]));
    for byte in copy {
        // In a copy that was not unescaped, quotes, escapes and line breaks may be the file's own.
        // So may the commas between the lines of a key.
        let is_separator = matches!(byte, b'"' | b'\\' | b'\n' | b'\r')
            || is_key && matches!(byte, b',' | b' ' | b'\t' | b'\'');
        let is_structure = (hit.layers.is_empty() || is_key) && (escaped > 0 || is_separator);
        escaped = match *byte {
            b'u' if escaped == 1 => 4,
            b'\\' if escaped == 0 => 1,
            _ => escaped.saturating_sub(1),
        };
        if !(is_structure || (is_wide && *byte == 0)) {
            *byte = mask.next().unwrap_or(b'x');
        }
    }
}
