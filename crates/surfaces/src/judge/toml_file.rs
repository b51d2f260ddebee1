//! TOML, edited so that comments and layout stay.

use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::keys::{Entries, Key, Syntax, flatten, split_bom};

pub(super) struct Toml;

impl Syntax for Toml {
    fn entries(&self, content: &[u8]) -> Option<Entries> {
        flatten(toml::from_str(split_bom(content)?.1).ok()?)
    }

    fn copy_keys(&self, onto: &[u8], from: Option<&[u8]>, keys: &[Key]) -> Option<Vec<u8>> {
        let (bom, text) = split_bom(onto)?;
        let mut document: DocumentMut = text.parse().ok()?;
        let source: DocumentMut = split_bom(from.unwrap_or_default())?.1.parse().ok()?;
        let find = |key: &Key| {
            key.0
                .iter()
                .try_fold(source.as_item(), |item, name| item.get(name))
        };
        let leaf = |key| find(key).filter(|item| !item.is_table_like());
        for key in keys.iter().filter(|key| leaf(key).is_none()) {
            remove(document.as_table_mut(), &key.0);
        }
        for (key, item) in keys.iter().filter_map(|key| Some((key, leaf(key)?))) {
            set(document.as_table_mut(), &key.0, item)?;
        }
        let edited = document.to_string();
        let edited = if text.contains("\r\n") {
            edited.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            edited
        };
        Some([bom, &edited].concat().into_bytes())
    }
}

fn remove(table: &mut dyn TableLike, names: &[String]) {
    let Some((name, below)) = names.split_first() else {
        return;
    };
    if let Some(inner) = table
        .get_mut(name)
        .and_then(Item::as_table_like_mut)
        .filter(|_| !below.is_empty())
    {
        remove(inner, below);
        if !inner.is_empty() {
            return;
        }
    }
    table.remove(name);
}

fn set(table: &mut dyn TableLike, names: &[String], item: &Item) -> Option<()> {
    let (name, below) = names.split_first()?;
    if below.is_empty() {
        match table.get_mut(name) {
            Some(slot) => *slot = item.clone(),
            None => drop(table.insert(name, item.clone())),
        }
        return Some(());
    }
    if !table.get(name).is_some_and(Item::is_table_like) {
        let mut inner = Table::new();
        inner.set_implicit(true);
        table.insert(name, Item::Table(inner));
    }
    set(table.get_mut(name)?.as_table_like_mut()?, below, item)
}
