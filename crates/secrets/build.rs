//! Turns the files in `data/` into static tables, so that no process spends time on parsing them.

use std::path::Path;
use std::{env, fs};

use toml::{Table, Value};

fn main() {
    println!("cargo::rerun-if-changed=data");
    let lists = read("data/words.toml").into_iter().map(|(name, words)| {
        format!(
            "pub const {}: &[&str] = {};\n",
            name.to_uppercase(),
            literal(&words)
        )
    });
    write("words.rs", &lists.collect::<String>());

    let file = read("data/formats.toml");
    let mut code = String::new();
    let mut formats = Vec::new();
    for (index, provider) in tables(&file["provider"]).enumerate() {
        code += &format!(
            "#[allow(clippy::needless_update)] static PROVIDER_{index}: Provider = Provider {{ {}..Provider::DEFAULT }};\n",
            fields(provider)
        );
        for format in tables(&provider["formats"]) {
            let links = format!("provider: &PROVIDER_{index}, number: {}", formats.len());
            formats.push(format!(
                "Format {{ {links}, {}..Format::DEFAULT }}",
                fields(format)
            ));
        }
    }
    code += &format!(
        "static FORMATS: [Format; {}] = [{}];",
        formats.len(),
        formats.join(",\n")
    );
    write("formats.rs", &code);
}

/// Each key of the entry sets the field of that name, so the compiler refuses a misspelt one.
fn fields(entry: &Table) -> String {
    let field = |(key, value): (&String, &Value)| match (key.as_str(), value.as_str()) {
        ("formats", _) => String::new(),
        ("entropy", _) => format!("entropy: Some({value}), "),
        ("value", Some(kind)) => {
            let words = kind
                .split('-')
                .map(|word| word[..1].to_uppercase() + &word[1..]);
            format!("value: Value::{}, ", words.collect::<String>())
        }
        _ => format!("{key}: {}, ", literal(value)),
    };
    entry.iter().map(field).collect()
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text:?}"),
        Value::Array(items) => format!(
            "&[{}]",
            items.iter().map(literal).collect::<Vec<_>>().join(", ")
        ),
        other => other.to_string(),
    }
}

fn tables(list: &Value) -> impl Iterator<Item = &Table> {
    list.as_array()
        .expect("a list")
        .iter()
        .map(|item| item.as_table().expect("a table"))
}

fn read(path: impl AsRef<Path>) -> Table {
    let text = fs::read_to_string(&path).expect("the data file can be read");
    text.parse()
        .unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

fn write(name: &str, code: &str) {
    let folder = env::var_os("OUT_DIR").expect("cargo names the output folder");
    fs::write(Path::new(&folder).join(name), code).expect("the output folder can be written");
}
