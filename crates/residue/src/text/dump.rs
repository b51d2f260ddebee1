//! Hex dumps: the output of `xxd`, `hexdump`, `od` and `tcpdump`, and lists of bytes in source code.
//!
//! A line's data is a row of hex groups of one width. That tells it from the offset before it and
//! the text after it, whatever else a log has put on the line.

use std::ops::Range;

use super::Decoded;
use super::escapes::number;

/// A shorter row counts only as the end of a dump.
const FULL_ROW: usize = 8;

pub fn bytes(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    each_group(buffer, stretch, |group| {
        for pair in group.step_by(2) {
            out.push(&[byte_at(buffer, pair)], pair..pair + 2);
        }
    });
}

/// Decodes the 16-bit words that `hexdump` and `od -x` print, in which each pair of bytes is swapped.
pub fn swapped_words(buffer: &[u8], stretch: Range<usize>, out: &mut Decoded) {
    each_group(buffer, stretch, |group| {
        if group.len() == 4 {
            out.push(
                &[
                    byte_at(buffer, group.start + 2),
                    byte_at(buffer, group.start),
                ],
                group,
            );
        }
    });
}

fn byte_at(buffer: &[u8], pair: usize) -> u8 {
    number(&buffer[pair..pair + 2], 16).unwrap_or_default() as u8
}

fn each_group(buffer: &[u8], stretch: Range<usize>, mut emit: impl FnMut(Range<usize>)) {
    let mut start = stretch.start;
    let mut width_above = None;
    let mut groups = Vec::new();
    for line in buffer[stretch].split_inclusive(|&byte| byte == b'\n') {
        find_groups(buffer, start..start + line.len(), &mut groups);
        start += line.len();
        let last_row = width_above.take().and_then(|width| {
            let mut fitting = rows(buffer, &groups).filter(|row| row[0].len() <= width);
            // A line number or a time can come before the offset.
            let first = fitting.next()?;
            Some(
                fitting
                    .find(|row| row.len() > first.len() && first.len() == 1)
                    .unwrap_or(first),
            )
        });
        for row in rows(buffer, &groups).filter(|row| is_full(row)) {
            width_above = Some(row[0].len());
            row.iter().cloned().for_each(&mut emit);
        }
        if width_above.is_none() {
            last_row.into_iter().flatten().cloned().for_each(&mut emit);
        }
    }
}

fn is_full(row: &[Range<usize>]) -> bool {
    row.len() >= 3 && row.iter().map(Range::len).sum::<usize>() >= FULL_ROW * 2
}

/// Collects the words of a line that are whole bytes in hex, without their `0x`.
fn find_groups(buffer: &[u8], line: Range<usize>, groups: &mut Vec<Range<usize>>) {
    groups.clear();
    let mut start = line.start;
    // Words are short, so their ends are read from a mask: a test of each byte is mostly mispredicted.
    for (number, part) in buffer[line.clone()].chunks(64).enumerate() {
        let mut ends = part.iter().rfold(0, |ends, byte| {
            ends << 1 | u64::from(!byte.is_ascii_alphanumeric())
        });
        while ends != 0 {
            let end = line.start + number * 64 + ends.trailing_zeros() as usize;
            groups.extend(group(buffer, start..end));
            (start, ends) = (end + 1, ends & (ends - 1));
        }
    }
    groups.extend(group(buffer, start.min(line.end)..line.end));
}

fn group(buffer: &[u8], word: Range<usize>) -> Option<Range<usize>> {
    if word.len() < 2 || word.len() % 2 == 1 {
        return None;
    }
    let text = &buffer[word.clone()];
    let end = word.end;
    let digits = text.strip_prefix(b"0x").unwrap_or(text);
    let is_group =
        matches!(digits.len(), 2 | 4 | 6 | 8 | 16) && digits.iter().all(u8::is_ascii_hexdigit);
    let is_offset = buffer[end..].starts_with(b": ");
    (is_group && !is_offset).then(|| end - digits.len()..end)
}

fn rows<'a>(
    buffer: &'a [u8],
    mut groups: &'a [Range<usize>],
) -> impl Iterator<Item = &'a [Range<usize>]> {
    std::iter::from_fn(move || {
        let width = groups.first()?.len();
        let follows = |index: usize| match &buffer[groups[index - 1].end..groups[index].start] {
            b" " | b":" | b"," | b", " | b" 0x" | b",0x" | b", 0x" => true,
            b"  " => width == 2 && index == FULL_ROW,
            _ => false,
        };
        let mut length = (1..groups.len())
            .take_while(|&at| groups[at].len() == width && follows(at))
            .count()
            + 1;
        // A dump can end in a narrower group. A lone group of six digits is `od`'s offset.
        if length < groups.len()
            && groups[length].len() < width
            && follows(length)
            && (length > 1 || width != 6)
        {
            length += 1;
        }
        let row;
        (row, groups) = groups.split_at(length);
        Some(row)
    })
}
