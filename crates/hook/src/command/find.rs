//! Programs that run a command for each of many files: `find`, `fd` and `xargs`.

use super::Reader;
use super::invoke::Invocation;
use super::word::{UNKNOWN, Word};
use crate::ConcernKind;
use crate::site::Content;

impl Reader<'_> {
    pub(super) fn check_find(&mut self, Invocation { program, words, .. }: &Invocation<'_>) {
        let is_find = self.program.as_deref() == Some("find");
        let start = words
            .first()
            .filter(|first| is_find && !first.text.starts_with('-'))
            .map_or(".", |first| &first.text);
        let has_choice = words
            .iter()
            .any(|word| matches!(word.text.as_str(), "-o" | "-or" | "!" | "-not"));
        let pattern = words
            .windows(2)
            .find(|pair| matches!(pair[0].text.as_str(), "-name" | "-iname") && !has_choice);
        let name = pattern.map_or(UNKNOWN.into(), |pair| {
            pair[1].text.replace(['*', '?'], "\0")
        });
        let found = Word::new(format!("{start}/{name}"));
        let mut rest = words.iter();
        while let Some(word) = rest.next() {
            if program.code.has(&word.text) {
                let command = rest
                    .by_ref()
                    .take_while(|word| !matches!(word.text.as_str(), ";" | "+"));
                let mut command: Vec<_> = command
                    .map(|word| word.with_text(word.text.replace("{}", &found.text)))
                    .collect();
                if !is_find {
                    command.push(found.clone());
                    self.ask(ConcernKind::Runs, "This option of `fd` runs another program for each file. List the files, and run that program directly.");
                }
                self.in_subshell(|reader| reader.invoke(&command, None));
            } else if program.writes.has(&word.text) {
                rest.next()
                    .into_iter()
                    .for_each(|target| self.write(target, Content::Unknown));
            } else if program.in_place.has(&word.text) {
                self.remove(&found);
            }
        }
    }

    pub(super) fn check_xargs(&mut self, call: &Invocation<'_>) {
        let input = call
            .input
            .clone()
            .filter(|_| !call.arguments.has(&["-a", "--arg-file"]))
            .unwrap_or_else(Word::unknown);
        let items = shlex::split(&input.text)
            .unwrap_or_else(|| vec![UNKNOWN.into()])
            .into_iter()
            .map(|item| input.with_text(item));
        let mark = call
            .arguments
            .get(&["-I", "-i", "--replace"])
            .map(|given| given.value.as_ref().map_or("{}", |mark| &mark.text));
        let commands: Vec<Vec<Word>> = match mark {
            _ if call.operands().is_empty() => Vec::new(),
            Some(mark) => {
                let with = |item: Word| {
                    call.operands()
                        .iter()
                        .map(|word| word.with_text(word.text.replace(mark, &item.text)))
                        .collect()
                };
                items.map(with).collect()
            }
            None => vec![call.operands().iter().cloned().chain(items).collect()],
        };
        commands
            .iter()
            .for_each(|command| _ = self.in_subshell(|reader| reader.invoke(command, None)));
    }
}
