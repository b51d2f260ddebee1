//! Links the binary so that it loads quickly: that is most of a hook call, and a launch does it twice.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// The functions that a hook call and a launch run. One that is missing or gone only costs time.
const LINK_ORDER: &str = include_str!("link-order.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if !variable("TARGET").contains("-linux-gnu") {
        return Ok(());
    }
    // Each shared library costs a tenth of a millisecond.
    println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");

    // Not every linker reads scripts, and another linker may come with another C library.
    let is_own_linker =
        variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") != "release" || !is_own_linker {
        return Ok(());
    }
    let script = PathBuf::from(variable("OUT_DIR")).join("link-order.ld");
    fs::write(&script, gathered(".text", &["", ".unlikely"]) + &gathered(".rodata", &[""]))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    if variable("TARGET") == variable("HOST") && glibc_minor().is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Puts the listed functions' share of a section side by side, since each 64 KiB of it costs a page fault.
fn gathered(section: &str, kinds: &[&str]) -> String {
    let inputs = |symbol| kinds.iter().map(|kind| format!(" {section}{kind}.{symbol}")).collect::<String>();
    let lines: String = LINK_ORDER.lines().map(|symbol| format!("*({} )\n", inputs(symbol))).collect();
    // The entry point and the ciphers' assembly have no sections of their own.
    format!("SECTIONS {{ {section}.start : {{\n*({section})\n{lines}}} }} INSERT AFTER {section};\n")
}

fn glibc_minor() -> Option<u32> {
    let version = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&version).ok()?.trim().strip_prefix("glibc 2.")?.parse().ok()
}
