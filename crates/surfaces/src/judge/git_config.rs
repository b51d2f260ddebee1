//! Git's configuration format.

use bstr::ByteSlice;
use gix::config::parse::{EventRef, Events};
use serde_json::Value;

use super::keys::{Entries, Key, Syntax};

pub(super) struct GitConfig;

impl Syntax for GitConfig {
    fn entries(&self, content: &[u8]) -> Option<Entries> {
        let mut entries = Entries::new();
        for (key, value) in parse(content)?
            .into_iter()
            .flat_map(|section| section.lines)
            .filter_map(|line| line.entry)
        {
            entries
                .entry(key)
                .or_insert_with(|| Value::Array(Vec::new()))
                .as_array_mut()?
                .push(value);
        }
        Some(entries)
    }

    fn copy_keys(&self, onto: &[u8], from: Option<&[u8]>, keys: &[Key]) -> Option<Vec<u8>> {
        let listed = |line: &Line| {
            line.entry
                .as_ref()
                .is_some_and(|(key, _)| keys.contains(key))
        };
        let mut sections = parse(onto)?;
        sections.retain_mut(|section| {
            let removed = section.lines.extract_if(.., |line| listed(line)).count();
            removed == 0
                || section
                    .lines
                    .iter()
                    .any(|line| !line.text.trim().is_empty())
        });
        for mut source in parse(from.unwrap_or_default())? {
            source.lines.retain(listed);
            match sections
                .iter_mut()
                .rfind(|section| section.names == source.names)
            {
                _ if source.lines.is_empty() => {}
                Some(section) => section.lines.append(&mut source.lines),
                None => sections.push(source),
            }
        }
        let mut text = Vec::new();
        for section in sections {
            end_line(&mut text);
            text.extend(section.header);
            for line in section.lines {
                if line.entry.is_some() {
                    end_line(&mut text);
                }
                text.extend(line.text);
            }
        }
        end_line(&mut text);
        Some(text)
    }
}

fn end_line(text: &mut Vec<u8>) {
    if text.last().is_some_and(|last| *last != b'\n') {
        text.push(b'\n');
    }
}

/// The first section of a file is what precedes any header.
#[derive(Default)]
struct Section {
    names: Vec<String>,
    header: Vec<u8>,
    lines: Vec<Line>,
}

#[derive(Default)]
struct Line {
    text: Vec<u8>,
    entry: Option<(Key, Value)>,
}

fn parse(content: &[u8]) -> Option<Vec<Section>> {
    // Git and gix may read a control character, or a value that is not text, differently.
    let text = str::from_utf8(content).ok()?;
    if text
        .replace("\r\n", "")
        .contains(|c: char| c.is_ascii_control() && !matches!(c, '\n' | '\t'))
    {
        return None;
    }
    let events = Events::from_bytes(content, None).ok()?;
    let (mut sections, mut line) = (vec![Section::default()], Line::default());
    let (mut name, mut value, mut has_separator) = (String::new(), Vec::new(), false);
    for event in events.iter() {
        let section = sections.last_mut()?;
        if let EventRef::SectionHeader {
            name,
            separator,
            subsection_name,
        } = event
        {
            section.lines.push(std::mem::take(&mut line));
            let legacy = separator.is_some_and(|separator| separator == ".");
            let subsection = subsection_name.map(|name| {
                if legacy {
                    name.to_string().to_lowercase()
                } else {
                    name.to_string()
                }
            });
            let mut next = Section::default();
            next.names.extend(
                [name.to_string().to_lowercase()]
                    .into_iter()
                    .chain(subsection),
            );
            event.write_to(&mut next.header).ok()?;
            sections.push(next);
            continue;
        }
        event.write_to(&mut line.text).ok()?;
        match event {
            EventRef::SectionValueName(_) if line.entry.is_some() || !name.is_empty() => {
                return None;
            }
            EventRef::SectionValueName(text) => {
                (name, has_separator) = (text.to_string().to_lowercase(), false)
            }
            EventRef::KeyValueSeparator => has_separator = true,
            EventRef::ValueNotDone(part) => value.extend_from_slice(part),
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                value.extend_from_slice(part);
                let text = gix::config::value::normalize(value.as_bstr()).to_string();
                let key = Key([section.names.as_slice(), &[std::mem::take(&mut name)]].concat());
                line.entry = Some((
                    key,
                    if has_separator {
                        text.into()
                    } else {
                        true.into()
                    },
                ));
                value.clear();
            }
            EventRef::Newline(_) if name.is_empty() => {
                section.lines.push(std::mem::take(&mut line))
            }
            _ => {}
        }
    }
    sections.last_mut()?.lines.push(line);
    name.is_empty().then_some(sections)
}
