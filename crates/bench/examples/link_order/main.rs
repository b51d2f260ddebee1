//! Prints the functions that a hook call and a launch run, for `crates/anteroom/link-order.txt`.
//! `scripts/link-order` runs it, on a release build that has its symbols.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod order;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod tracer;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() -> anyhow::Result<()> {
    order::patterns()?.iter().for_each(|pattern| println!("{pattern}"));
    Ok(())
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the tracer is for Linux on x86-64; its list serves every processor")
}
