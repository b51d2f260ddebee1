//! Turns the files in `data/` into static tables, so that no process spends time on parsing them.

use std::path::Path;
use std::{env, fs};

use toml::{Table, Value};

fn main() {
    println!("cargo::rerun-if-changed=data");
    let lists = read("data/words.toml")
        .into_iter()
        .map(|(name, words)| format!("pub const {}: &[&str] = {};\n", name.to_uppercase(), literal(&words)));
    write("words.rs", &lists.collect::<String>());

    let file = read("data/formats.toml");
    let formats: Vec<_> = tables(&file["format"]).map(format).collect();
    write("formats.rs", &format!("static FORMATS: [Format; {}] = [{}];", formats.len(), formats.join(",\n")));
}

/// Each key of the entry sets the field of that name, so the compiler refuses a misspelt one.
fn format(entry: &Table) -> String {
    let fields: String = entry.iter().map(|(key, value)| format!("{key}: {}, ", literal(value))).collect();
    format!("Format {{ {fields}..Format::DEFAULT }}")
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text:?}"),
        Value::Array(items) => format!("&[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

fn tables(list: &Value) -> impl Iterator<Item = &Table> {
    list.as_array().expect("a list").iter().map(|item| item.as_table().expect("a table"))
}

fn read(path: impl AsRef<Path>) -> Table {
    let text = fs::read_to_string(&path).expect("the data file can be read");
    text.parse().unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

fn write(name: &str, code: &str) {
    let folder = env::var_os("OUT_DIR").expect("cargo names the output folder");
    fs::write(Path::new(&folder).join(name), code).expect("the output folder can be written");
}
