//! Names and reasons stay text in every format.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::*;

const MARKUP: &str =
    "``<img src=x> [a](b) | @all #1 www.example.test\n# heading\n::error::x ##[error]\u{1b}[2J`";

fn marked_up() -> World {
    let world = team("");
    world.write(format!("{MARKUP}/.envrc"), ":");
    commit_tasks(&world, "{}");
    attest(&world, "author", &["--release", TASKS, "--reason", MARKUP]).exits(1);
    commit(&world, "");
    world
}

#[test]
fn markdown_renders_names_and_reasons_as_code() {
    let world = marked_up();
    let markdown = gate(&world, &["--format", "markdown"]).exits(1).stdout;
    let html = world
        .command("cmark-gfm")
        .args(["--unsafe", "-e", "autolink", "-e", "table"])
        .feed(markdown)
        .ok();
    let shown = "<code>``&lt;img src=x&gt; [a](b) | @all #1 www.example.test\\n# heading";
    let html = html
        .says(&format!("<li>{shown}"))
        .says(&format!("released by <code>author</code>: {shown}"));
    html.never_says("<img")
        .never_says("<a ")
        .never_says("<h1")
        .never_says("\u{1b}");
}

#[test]
fn text_gives_no_order_to_a_terminal_or_a_runner() {
    let text = gate(&marked_up(), &[])
        .exits(1)
        .says("# heading")
        .never_says("\u{1b}")
        .never_says("##[")
        .stdout;
    assert!(
        !text.lines().any(|line| line.trim_start().starts_with("::")),
        "{text}"
    );
}

#[test]
fn json_is_exact_and_sarif_has_no_links() {
    let world = marked_up();
    let report = gate(&world, &["--format", "json"]).exits(1).json();
    assert_eq!(
        (&report["version"], &report["passed"]),
        (&1.into(), &false.into())
    );
    assert_eq!(report["surfaces"][0]["release"]["reason"], MARKUP);
    assert_eq!(report["surfaces"][1]["path"], format!("{MARKUP}/.envrc"));

    let sarif = gate(&world, &["--format", "sarif"]).exits(1).json();
    let [result] = &sarif["runs"][0]["results"].as_array().unwrap()[..] else {
        panic!("{sarif:#}")
    };
    assert_eq!(
        (&sarif["version"], &result["level"]),
        (&"2.1.0".into(), &"error".into())
    );
    assert!(
        result["message"]["text"]
            .as_str()
            .unwrap()
            .contains(r"\[a\](b)")
    );
    let uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        .as_str()
        .unwrap();
    assert!(
        uri.ends_with("/.envrc") && !uri.contains([' ', '\n', '#', ':', '<']),
        "{uri}"
    );
}

#[test]
fn a_name_that_is_not_utf8_can_be_released() {
    let world = team("");
    let path = OsStr::from_bytes(b"\xff/.envrc");
    world.write(path, ":");
    commit(&world, "");
    gate(&world, &[]).exits(1).says(r"\xff/.envrc");
    attest(&world, "author", &["--release", ".", "--reason", "empty"]).ok();
    commit(&world, "");
    gate(&world, &[]).ok();
}

#[test]
fn a_committed_secret_stays_out_of_the_reports() {
    let (world, secret) = (based_on(""), anteroom_testkit::fake_secret());
    commit(
        &world,
        &format!(
            "echo NODE_OPTIONS={secret} > .env; echo //host.test/:_authToken={secret} > .npmrc; echo git=x >> .npmrc"
        ),
    );
    for format in ["text", "markdown", "json", "sarif"] {
        gate(&world, &["--format", format])
            .exits(1)
            .says(".env")
            .says(".npmrc")
            .never_says(&secret);
    }
}

#[test]
fn a_large_summary_fits_a_comment() {
    let world = based_on("");
    commit(&world, "mkdir .idea; cd .idea; seq 2000 | xargs touch");
    let markdown = gate(&world, &["--format", "markdown"])
        .exits(1)
        .says("more, which the JSON report lists")
        .stdout;
    assert!(markdown.len() < 65_536);
}
