//! What a terminal shows, and what a recording of one plays back.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Decoded;

/// Drops control sequences, and applies backspaces and a line editor's wrap.
pub fn screen(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    let mut start = stretch.start;
    let kept = out.bytes.len();
    // Colours are nearly all that a log has, and the full parser takes a step for every byte.
    for escape in
        memchr::memchr_iter(0x1b, &buffer[stretch.clone()]).map(|offset| stretch.start + offset)
    {
        let Some(rest) = buffer[escape..stretch.end].strip_prefix(b"\x1b[") else {
            continue;
        };
        let length = rest
            .iter()
            .take_while(|byte| byte.is_ascii_digit() || **byte == b';')
            .count();
        if rest.get(length) == Some(&b'm') {
            between_colours(buffer, start..escape, kept, out);
            start = escape + length + 3;
        }
    }
    between_colours(buffer, start..stretch.end, kept, out);
}

/// Decodes a stretch that has no colour sequence. No backspace erases the first `kept` bytes of `out`.
fn between_colours(buffer: &[u8], stretch: Range<usize>, kept: usize, out: &mut Decoded) {
    let is_control = |byte: &u8| byte.is_ascii_control() & !matches!(byte, b'\n' | b'\t');
    if !buffer[stretch.clone()]
        .iter()
        .fold(false, |any, byte| any | is_control(byte))
    {
        return out.copy(buffer, stretch);
    }
    let erase = |out: &mut Decoded, dropped: &[u8]| {
        out.truncate(
            out.bytes
                .len()
                .saturating_sub(memchr::memchr_iter(0x08, dropped).count())
                .max(kept),
        );
    };
    let mut done = stretch.start;
    for shown in anstream::adapter::strip_bytes(&buffer[stretch.clone()]) {
        let mut start = shown.as_ptr().addr() - buffer.as_ptr().addr();
        erase(out, &buffer[done..start]);
        done = start + shown.len();
        // At the right margin readline writes a space and a carriage return.
        while let Some(wrap) =
            memchr::memchr(b'\r', &buffer[start..done]).map(|offset| start + offset)
        {
            let wraps =
                wrap > start && buffer[wrap - 1] == b' ' && buffer.get(wrap + 1) != Some(&b'\n');
            out.copy(buffer, start..if wraps { wrap - 1 } else { wrap + 1 });
            start = wrap + 1;
        }
        out.copy(buffer, start..done);
    }
    erase(out, &buffer[done..stretch.end]);
}

/// Joins the output events of an asciicast by dropping what lies between their texts.
pub fn recording(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    static BETWEEN: LazyLock<Regex> = LazyLock::new(|| {
        let opening = r",?\s*\[\s*[0-9.e+-]+,\s*";
        let other_event = format!(r#"{opening}"[imrx]",\s*"(?:[^"\\]|\\.)*"\s*\]"#);
        Regex::new(&format!(
            r#"(?-u)"\s*\](?:{other_event})*{opening}"o",\s*""#
        ))
        .expect("the pattern is valid")
    });
    let mut done = stretch.start;
    for between in BETWEEN.find_iter(&buffer[stretch.clone()]) {
        out.copy(buffer, done..stretch.start + between.start());
        done = stretch.start + between.end();
    }
    out.copy(buffer, done..stretch.end);
}
