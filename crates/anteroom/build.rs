//! Links the unwinder statically. Each shared library costs every hook call and launch a tenth of a millisecond.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("TARGET").is_ok_and(|target| target.contains("-linux-gnu")) {
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}
