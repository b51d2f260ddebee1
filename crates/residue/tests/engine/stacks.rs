//! Random stacks of layers.

use proptest::prelude::*;
use proptest::sample::select;

use crate::wrap::{BINARY, TEXT, by_name};
use crate::{Site, seeded};

/// A layer, with what comes before and after the inner content.
type Wrapping = (&'static str, String, String);

pub fn stack() -> impl Strategy<Value = Vec<Wrapping>> {
    let names: Vec<_> = BINARY.iter().chain(&TEXT).map(|(name, _)| *name).collect();
    let margin = || prop_oneof![Just(String::new()), "[a-z ]{0,40}[ =:] "];
    prop::collection::vec(
        (
            select(names),
            margin(),
            margin().prop_map(|text| text.chars().rev().collect()),
        ),
        0..=4,
    )
}

/// A text layer around binary data gets base64 between them, as it would in practice.
pub fn wrapped(value: &str, stack: &[Wrapping]) -> Vec<u8> {
    stack
        .iter()
        .fold(value.into(), |mut data, (name, before, after)| {
            let is_text = data
                .iter()
                .all(|byte| byte.is_ascii_graphic() || b" \r\n".contains(byte));
            if !is_text && TEXT.iter().any(|(text, _)| text == name) {
                data = by_name("base64")(&data);
            }
            by_name(name)(&[before.as_bytes(), &data, after.as_bytes()].concat())
        })
}

fn secret() -> impl Strategy<Value = String> {
    prop_oneof![3 => "[A-Za-z0-9_-]{16,60}", 1 => "[!-~][ -~]{12,30}[!-~]"]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_secret_is_found_under_any_stack_of_layers(secret in secret(), stack in stack()) {
        let site = Site::with(&secret);
        site.write("file", wrapped(&secret, &stack));
        let report = site.scan();
        prop_assert!(!report.findings.is_empty(), "{report:?}");
        prop_assert_eq!(report.skipped, []);
    }

    #[test]
    fn a_near_miss_is_never_reported(secret in secret(), stack in stack(), place in any::<prop::sample::Index>()) {
        let (mut near, place) = (secret.clone(), place.index(secret.len()));
        near.replace_range(place..=place, if secret[place..].starts_with('q') { "Z" } else { "q" });
        let site = Site::with(&secret);
        site.write("file", wrapped(&near, &stack));
        let report = site.scan();
        prop_assert!(report.findings.is_empty(), "{report:?}");
    }
}
