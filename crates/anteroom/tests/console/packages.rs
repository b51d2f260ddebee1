//! The packages of the binary under test, each put to work outside the checkout.

use std::path::Path;
use std::process::Command;

use anteroom_testkit::{Finish, world};

#[test]
fn the_tarball_and_the_deb_each_do_the_main_job() {
    let (world, checkout) = (
        world!(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."),
    );
    let mut package = Command::new(checkout.join("scripts/package"));
    package
        .args([&world.workspace, &world.binary])
        .env("DPKG_DEB_COMPRESSOR_TYPE", "none")
        .finish()
        .ok();

    world.sh("mkdir unpacked; tar -xzf anteroom-*.tar.gz -C unpacked --strip-components 1");
    let dpkg = "dpkg --root=$PWD/root --log=/dev/null --force-depends,not-root,script-chrootless";
    world.sh(&format!(
        "mkdir -p root/etc/apparmor.d/abi root/var/lib/dpkg; {dpkg} --install anteroom_*.deb"
    ));
    for prefix in ["unpacked", "root/usr"].map(|prefix| world.workspace.join(prefix)) {
        world
            .command(checkout.join("packaging/try"))
            .arg(prefix.join("bin/anteroom"))
            .finish()
            .ok()
            .says("anteroom works");
        for file in [
            "man/man1/anteroom-run.1.gz",
            "bash-completion/completions/anteroom",
            "doc/anteroom/third-party-notices.gz",
        ] {
            assert!(
                prefix.join("share").join(file).metadata().unwrap().len() > 500,
                "{file}"
            );
        }
    }

    // The profile is put in place only for an AppArmor that can read it.
    let profile = || world.read("root/etc/apparmor.d/anteroom");
    assert_eq!(profile(), None);
    world.sh(&format!(
        "touch root/etc/apparmor.d/abi/4.0; {dpkg} --install anteroom_*.deb"
    ));
    assert!(profile().unwrap().contains("userns,"));
    world.sh(&format!(
        "{dpkg} --remove anteroom; test ! -L root/etc/apparmor.d/anteroom; test ! -e root/usr/bin/anteroom"
    ));
}
