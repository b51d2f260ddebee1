//! Journal records. The input takes the place of the fixture's segment: no input panics, and one that
//! verifies holds the fixture's records. It is also read as one decrypted record.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use anteroom_base::Secret;
use anteroom_fuzz::scratch;
use anteroom_journal::{ReaderKey, Record, folder, read, verify};

macro_rules! fixture {
    ($file:literal) => {
        include_str!(concat!("../../crates/journal/tests/format-1/", $file))
    };
}

static KEY: LazyLock<ReaderKey> = LazyLock::new(|| {
    let text = String::from_utf8(hex::decode(fixture!("reader.hex").trim()).unwrap()).unwrap();
    ReaderKey::from_secret(&Secret::new(text.trim())).unwrap()
});

static RECORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let keys = scratch().state.join("keys");
    fs::create_dir_all(&keys)
        .and(fs::create_dir_all(folder(scratch())))
        .unwrap();
    fs::write(
        keys.join("journal-head.json"),
        fixture!("keys/journal-head.json"),
    )
    .unwrap();
    fs::write(
        keys.join("journal-writer.json"),
        fixture!("keys/journal-writer.json"),
    )
    .unwrap();
    verified_records(fixture!("journal/0000000000000001.jsonl").as_bytes())
        .expect("the fixture verifies")
});

fn verified_records(segment: &[u8]) -> Option<Vec<String>> {
    fs::write(folder(scratch()).join("0000000000000001.jsonl"), segment).unwrap();
    let records = read(scratch(), &KEY)
        .ok()?
        .flatten()
        .map(|record| format!("{record:?}"))
        .collect();
    verify(scratch(), &[])
        .ok()?
        .problems
        .is_empty()
        .then_some(records)
}

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&RECORDS); }, |bytes: &[u8]| {
    assert!(verified_records(bytes).is_none_or(|records| records == *RECORDS));
    if let Ok(record) = serde_json::from_slice::<Record>(bytes) {
        serde_json::from_slice::<Record>(&serde_json::to_vec(&record).unwrap()).unwrap();
    }
});
