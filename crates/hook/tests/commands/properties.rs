//! Seeded properties. `ANTEROOM_ROUNDS` sets the number of cases.

use anteroom_surfaces::Decision;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::Project;

/// Each writes the file `@`.
const WRITES: &[&str] = &[
    "echo a > @",
    "echo a >> @",
    "touch @",
    "echo a | tee @",
    "cp notes.txt @",
    "sort -ro @ notes.txt",
    "dd status=none if=notes.txt of=@",
    "cat > @ <<END\na\nEND",
    "echo @ | xargs touch",
    "file=@; touch \"$file\"",
];

/// Each runs `@` as it stands, or `%` in quotes.
const WRAPPERS: &[&str] = &[
    "true && {\n@\n}",
    "false || (\n@\n)",
    "if true; then\n@\nfi",
    "for once in 1; do\n@\ndone",
    "case a in a)\n@\n;; esac",
    "echo \"$(\n@\n)\"",
    "cat <(\n@\n)",
    "cd src; cd ..\n@",
    "( work() {\n@\n}; work )",
    "sh -c %",
    "env NAME=value nice bash -ec %",
    "timeout 60 sh -c %",
    "eval %",
    "printf %s % | sh",
];

const PIECES: &[&str] = &[
    " ", " ", "\n", ";", "&&", "|", "(", ")", "{", "}", "$(", "${", "`", "'", "\"", "\\", "$'",
    "<<", ">", "<", "=", "*", "[", ",", "~", "é", "\0", "#", "-", "--", "-c", "-i", "a", "$a",
    "END", ".envrc", "/", "..", "cd", "sh", "git", "config", "sed", "awk", "tar", "xargs", "find",
    "-exec", "cp", "ln", "curl", "-d@", "for", "do",
];

fn runner(cases: u32) -> TestRunner {
    let cases = anteroom_testkit::rounds(cases);
    let rng_seed = RngSeed::Fixed(1);
    TestRunner::new(Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Config::default()
    })
}

fn wrap(inner: String, wrapper: &&str) -> String {
    match wrapper.rsplit_once(" %") {
        Some((before, after)) => format!("{before} '{}'{after}", inner.replace('\'', r"'\''")),
        None => wrapper.replace('@', &inner),
    }
}

#[test]
fn a_write_is_denied_exactly_where_bash_would_make_the_surface() {
    let project = Project::made_by("mkdir src; echo hello > notes.txt");
    let targets = select(&[
        ".envrc",
        "./src/../.envrc",
        ".env'r'c",
        "plain.txt",
        "\"src\"/envrc",
    ]);
    let cases = (
        select(WRITES),
        targets,
        prop::collection::vec(select(WRAPPERS), 0..4),
    );
    let result = runner(100).run(&cases, |(write, target, wrappers)| {
        let text = wrappers.iter().fold(write.replace('@', target), wrap);
        let decision = project.judge(&text).decision();
        project
            .world
            .command("bash")
            .args(["-c", &text])
            .output()
            .unwrap();
        let is_made = std::fs::remove_file(project.world.workspace.join(".envrc")).is_ok();
        prop_assert_eq!(
            decision,
            if is_made {
                Decision::Deny
            } else {
                Decision::Allow
            },
            "{}",
            text
        );
        Ok(())
    });
    result.unwrap();
}

#[test]
fn any_text_gets_a_ruling_whose_reason_is_plain_text() {
    let project = Project::made_by("");
    let result = runner(1000).run(&prop::collection::vec(select(PIECES), 0..30), |pieces| {
        let ruling = project.judge(&pieces.concat());
        prop_assert_eq!(
            ruling.reason().is_some(),
            ruling.decision() != Decision::Allow
        );
        prop_assert!(
            !ruling
                .reason()
                .unwrap_or_default()
                .contains(char::is_control)
        );
        Ok(())
    });
    result.unwrap();
}
