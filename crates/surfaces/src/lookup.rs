//! From a name to the few patterns whose first name it may match. A hook builds this for each call,
//! and the view asks it for each request, so both must be cheap.

/// Patterns by their number.
#[derive(Debug, Default)]
pub(super) struct Lookup {
    /// Sorted.
    literal: Vec<(u32, u32)>,
    wild: Vec<(Ends, u32)>,
}

/// The first and the last byte of a name, where `*` stands for any.
#[derive(Clone, Copy, Debug)]
struct Ends(u8, u8);

impl<'a> FromIterator<(usize, &'a str)> for Lookup {
    fn from_iter<I: IntoIterator<Item = (usize, &'a str)>>(first_names: I) -> Self {
        let mut lookup = Self::default();
        for (number, name) in first_names {
            if name.bytes().any(|byte| byte == b'*') {
                lookup.wild.push((Ends::of(name), number as u32));
            } else {
                lookup.literal.push((key(name), number as u32));
            }
        }
        lookup.literal.sort_unstable();
        lookup
    }
}

impl Lookup {
    /// Returns the numbers of the patterns that may match a name, with the literal ones first.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = usize> {
        let (key, Ends(first, last)) = (key(name), Ends::of(name));
        let from_key = &self.literal[self.literal.partition_point(|(other, _)| *other < key)..];
        let literal = from_key
            .iter()
            .take_while(move |(other, _)| *other == key)
            .map(|(_, number)| number);
        let fits = move |(ends, _): &&(Ends, u32)| {
            [b'*', last].contains(&ends.1) && [b'*', first].contains(&ends.0)
        };
        literal
            .chain(self.wild.iter().filter(fits).map(|(_, number)| number))
            .map(|&number| number as usize)
    }
}

impl Ends {
    fn of(name: &str) -> Self {
        Self(
            name.bytes().next().unwrap_or_default(),
            name.bytes().next_back().unwrap_or_default(),
        )
    }
}

fn key(name: &str) -> u32 {
    let (Ends(first, last), middle) =
        (Ends::of(name), name.as_bytes().get(name.len() / 2).copied());
    u32::from_be_bytes([name.len() as u8, first, middle.unwrap_or_default(), last])
}
