use std::collections::{BTreeMap, BTreeSet};
use std::env;

use anteroom_testkit::{Finish, tool, world};

use crate::machine::each;

const KNOWN: &str = include_str!("../../../routes/data/known-routes.tsv");
const FIRST_RECORD: &str = include_str!("probes-v1.json");

/// Measures `clients` and holds each to the table. Returns those whose version the table has.
fn agree_with_the_table(path: &str, clients: &[&str]) -> BTreeSet<String> {
    let rows = KNOWN.lines().map(|line| line.rsplit_once('\t').unwrap());
    let known: BTreeMap<_, _> = rows.collect();
    let world = world!();
    let mut probe = world.anteroom(&["proxy", "probe", "--json", "--scheme=http", "--timeout=120"]);
    let report = probe
        .args(clients.iter().map(|name| format!("--client={name}")))
        .env("PATH", path)
        // rustup finds its toolchains by this, now that HOME is another.
        .envs(env::var_os("RUSTUP_HOME").map(|folder| ("RUSTUP_HOME", folder)))
        .finish()
        .ok()
        .json();
    let mut shared = BTreeSet::new();
    for column in report["clients"].as_array().unwrap() {
        let client = column["client"].as_str().unwrap();
        let prefix = format!("{client}\t{}\t", column["version"].as_str().unwrap());
        let measured: BTreeMap<_, _> = each(&column["routes"], "case")
            .into_iter()
            .zip(each(&column["routes"], "route"))
            .collect();
        assert_eq!(measured["control: no variables"], "direct", "{prefix}");
        for (case, route) in known
            .iter()
            .filter_map(|(key, route)| Some((key.strip_prefix(&prefix)?, route)))
        {
            assert_eq!(measured.get(case), Some(route), "{prefix}{case}");
            shared.insert(client.to_owned());
        }
    }
    eprintln!("compared with the table: {shared:?} of {clients:?}");
    shared
}

/// The clients that are slow to start are measured only in a long run.
fn clients<'a>(quick: &[&'a str], slow: &[&'a str]) -> Vec<&'a str> {
    [
        quick,
        if anteroom_testkit::rounds(0) > 0 {
            slow
        } else {
            &[]
        },
    ]
    .concat()
}

#[test]
fn reproduces_the_table_for_the_pinned_python_clients() {
    let (path, clients) = (
        tool("http-clients/bin"),
        clients(&["requests"], &["httpx", "pip"]),
    );
    assert_eq!(
        agree_with_the_table(path.to_str().unwrap(), &clients).len(),
        clients.len()
    );
}

#[test]
fn reproduces_the_table_for_each_version_on_this_machine_that_it_has() {
    let slow = ["node-fetch", "node-fetch+env", "node-http+env", "npm", "go"];
    // Which versions this machine shares with the table is its own affair; the pinned ones are above.
    agree_with_the_table(
        &env::var("PATH").unwrap(),
        &clients(&["curl", "wget", "git", "urllib", "cargo"], &slow),
    );
}

#[test]
fn the_table_marks_where_clients_disagree_over_both_schemes() {
    let table = world!()
        .anteroom(&["proxy", "probe", "--client=curl", "--client=wget"])
        .finish()
        .ok();
    let rows: Vec<_> = table
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "http_proxy only P P",
        "! ALL_PROXY only P .",
        "https_proxy only P P",
        "! HTTPS_PROXY only P .",
    ] {
        assert!(
            rows.iter().any(|found| found == row),
            "no {row:?} in\n{}",
            table.stdout
        );
    }
}

#[test]
fn reports_what_changed_since_the_last_record() {
    let world = world!();
    let probe = || {
        world
            .anteroom(&["proxy", "probe", "--client=curl", "--scheme=http"])
            .finish()
    };
    probe().ok().says("Recorded for the first time: curl");
    world.write(world.state().join("probes.json"), FIRST_RECORD);
    probe()
        .exits(1)
        .says("curl 1.0 is now")
        .says("curl over http, HTTP_PROXY only: was proxy, is direct");
    probe().ok().says("Nothing has changed");
    world.write(world.state().join("probes.json"), "{");
    probe()
        .exits(2)
        .says("probes.json is damaged")
        .says("ALL_PROXY only");
}

#[test]
fn the_table_measures_no_client_that_lies_in_the_workspace() {
    let world = world!();
    world.sh(r"mkdir tools; printf '#!/bin/sh\ntouch ~/ran\n' >tools/curl; chmod +x tools/curl");
    let path = format!("{}/tools:/usr/bin:/bin", world.workspace.display());
    world
        .anteroom(&["proxy", "probe", "--scheme=http", "--client=curl"])
        .env("PATH", &path)
        .finish()
        .ok();
    assert!(!world.home.join("ran").exists());

    world.command("curl").env("PATH", path).finish().ok();
    assert!(world.home.join("ran").exists());
}
