//! Text from users and agents, made safe for a terminal.

use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Displays bytes with control characters, invisible and bidirectional marks, and invalid UTF-8
/// written as escapes, so that they can neither move the cursor nor reorder what a person reads.
#[derive(Clone, Copy)]
pub struct Escaped<'a>(&'a [u8]);

impl<'a> Escaped<'a> {
    pub fn new(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self(text.as_ref())
    }

    pub fn path(path: &'a (impl AsRef<Path> + ?Sized)) -> Self {
        Self(path.as_ref().as_os_str().as_bytes())
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::with_capacity(self.0.len());
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                if c.is_control() || is_invisible(c) {
                    shown.extend(c.escape_default());
                } else {
                    shown.push(c);
                }
            }
            for byte in chunk.invalid() {
                write!(shown, "\\x{byte:02x}")?;
            }
        }
        f.pad(&shown)
    }
}

/// Returns a number with its noun: `1 file`, `2 files`.
pub fn counted<N: fmt::Display + From<u8> + PartialEq>(
    count: N,
    one: &str,
    several: &str,
) -> String {
    format!("{count} {}", if count == 1.into() { one } else { several })
}

/// Returns the text without the byte order mark with which Windows editors start a file.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Splits text into its byte order mark, which may be empty, and the rest.
pub fn split_bom(text: &str) -> (&str, &str) {
    text.split_at(text.len() - without_bom(text.as_bytes()).len())
}

fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}'
        // Fillers and variation selectors, in which whole programs have been hidden.
        | '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' | '\u{fe00}'..='\u{fe0e}'
        | '\u{e0100}'..='\u{e01ef}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_act_on_and_keeps_the_rest() {
        let name = ["é\u{1b}[2J\u{202e}\n".as_bytes(), b"\xff"].concat();
        assert_eq!(Escaped::new(&name).to_string(), r"é\u{1b}[2J\u{202e}\n\xff");
        assert_eq!(
            Escaped::new("a\u{3164}\u{e0101}").to_string(),
            r"a\u{3164}\u{e0101}"
        );
    }
}
