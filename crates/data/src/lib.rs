//! Knowledge that changes is written as TOML, which takes too long to parse for a hook or a launch.
//! [`built_in!`] turns it into JSON while it is compiled.

use std::fs;

use proc_macro::TokenStream;

/// `built_in!("data/rules.toml")` deserialises that file, whose path starts at the caller's own, to
/// the type that is asked for. The caller needs `serde_json`.
///
/// A file that is no TOML fails the build. One that does not fit the type panics on its first use.
#[proc_macro]
pub fn built_in(literal: TokenStream) -> TokenStream {
    let caller = literal
        .clone()
        .into_iter()
        .next()
        .and_then(|token| token.span().local_file());
    let path = caller
        .expect("a file calls it with a path")
        .with_file_name(literal.to_string().trim_matches('"'));
    let text =
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let table: toml::Table = text
        .parse()
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let json = serde_json::to_string(&table).expect("a table of TOML is an object of JSON");
    // `include_str!` is what makes cargo build again when the file changes.
    let code = format!(
        r#"{{
            const _: &str = include_str!({literal});
            ::serde_json::from_str({json:?}).expect(concat!({literal}, " fits its type"))
        }}"#
    );
    code.parse().expect("the expansion is Rust")
}
