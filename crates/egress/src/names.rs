//! The addresses that stand in for names inside a run.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anteroom_policy::network::HostName;

pub(crate) const NAME_SERVER: Ipv4Addr = anteroom_sandbox::GATEWAY;

/// How many names a run may look up. Past that, only those that a rule names exactly resolve.
const MAX_NAMES: usize = 10_000;

/// The table of names and their stand-in addresses. A name keeps its address for the whole run, so
/// a client may cache it for as long as it likes.
#[derive(Default)]
pub(crate) struct Names {
    entries: Vec<Entry>,
    positions: HashMap<Arc<HostName>, u32>,
}

struct Entry {
    name: Arc<HostName>,
    used: bool,
}

impl Names {
    /// Returns the name's address, and gives it one on first use. Returns `None` once the table is
    /// full, unless the name is `essential`.
    pub fn address_of(
        &mut self,
        name: &HostName,
        essential: impl FnOnce() -> bool,
    ) -> Option<Ipv4Addr> {
        let position = match self.positions.get(name) {
            Some(&position) => position,
            None if self.entries.len() >= MAX_NAMES && !essential() => return None,
            None => {
                let name = Arc::new(name.clone());
                let position = u32::try_from(self.entries.len()).ok()?;
                self.positions.insert(name.clone(), position);
                self.entries.push(Entry { name, used: false });
                position
            }
        };
        Some(Ipv4Addr::from_bits(NAME_SERVER.to_bits() + 1 + position))
    }

    /// Returns the name behind an address that a client has connected to.
    pub fn use_address(&mut self, address: Ipv4Addr) -> Option<HostName> {
        let position = address.to_bits().checked_sub(NAME_SERVER.to_bits() + 1)?;
        let entry = self.entries.get_mut(position as usize)?;
        entry.used = true;
        Some(HostName::clone(&entry.name))
    }

    /// Returns the names that were looked up and led to no TCP connection.
    pub fn unused(&self) -> impl Iterator<Item = &HostName> {
        self.entries
            .iter()
            .filter(|entry| !entry.used)
            .map(|entry| &*entry.name)
    }
}

/// Returns true if an address lies in the range from which names get theirs.
pub(crate) fn is_stand_in(address: Ipv4Addr) -> bool {
    let prefix = |address: Ipv4Addr| address.to_bits() >> (32 - anteroom_sandbox::CAPTURE_PREFIX);
    prefix(address) == prefix(NAME_SERVER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_leaves_room_for_those_that_the_person_named() {
        let mut names = Names::default();
        let name = |number: usize| format!("n{number}.test").parse::<HostName>().unwrap();
        let first = names.address_of(&name(0), || false);
        assert!((1..MAX_NAMES).all(|number| names.address_of(&name(number), || false).is_some()));

        assert_eq!(names.address_of(&name(MAX_NAMES), || false), None);
        assert_eq!(names.address_of(&name(0), || false), first);
        let address = names.address_of(&name(MAX_NAMES), || true).unwrap();
        assert!(is_stand_in(address));
        assert_eq!(names.use_address(address), Some(name(MAX_NAMES)));
        assert_eq!(names.use_address(NAME_SERVER), None);
    }
}
