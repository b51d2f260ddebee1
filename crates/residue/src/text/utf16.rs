//! ASCII text in UTF-16.

use std::ops::Range;

use super::Decoded;

/// Decodes ASCII text in UTF-16. In either byte order, such text is bytes that alternate with zeros.
/// The last character of big-endian text has no zero after it.
pub fn ascii(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    let mut start = stretch.start;
    let mut text = Vec::new();
    while start < stretch.end {
        let rest = &buffer[start..stretch.end];
        let wide = rest
            .chunks_exact(2)
            .take_while(|unit| unit[0] != 0 && unit[1] == 0)
            .count();
        if wide < 3 {
            start += 1;
            continue;
        }
        text.clear();
        text.extend(rest.iter().step_by(2).take(wide + 1));
        out.push(&text[..wide], start..start + wide * 2);
        start += wide * 2;
        out.push(&text[wide..], start..start + 1);
        out.separate(b"~", start);
    }
}
