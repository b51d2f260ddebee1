//! Commands that are too large to read ask, and commands as people save them read like clean ones.

use crate::Project;

#[test]
fn what_is_over_a_limit_asks() {
    let project = Project::made_by("");
    let loops = "for a in 1 2 3 4 5 6 7 8 9; do ";
    for (what, text) in [
        (
            "length",
            format!("echo {}", "a".repeat(anteroom_hook::command::MAX_BYTES)),
        ),
        (
            "subshells",
            format!("{}true{}", "( ".repeat(2000), " )".repeat(2000)),
        ),
        (
            "substitutions",
            format!("{}true{}", "echo $(".repeat(2000), ")".repeat(2000)),
        ),
        ("wrappers", format!("{}true", "env ".repeat(2000))),
        (
            "loops",
            format!("{}:{}", loops.repeat(12), "; done".repeat(12)),
        ),
    ] {
        assert_eq!(project.verdict(&text), "ask unreadable", "{what}");
    }
    assert_eq!(
        project.verdict(&format!("touch {}", "{a,b}".repeat(30))),
        "ask unresolved"
    );
}

#[test]
fn a_long_list_is_read_to_its_end() {
    let list = "true && ".repeat(1000);
    assert_eq!(
        Project::made_by("").verdict(&format!("{list}touch .envrc")),
        "deny surface"
    );
}

#[test]
fn a_byte_order_mark_and_carriage_returns_change_nothing() {
    let project = Project::made_by("");
    assert_eq!(project.verdict("\u{feff}ls\r\ncargo test\r\n"), "allow");
    assert_eq!(project.verdict("\u{feff}touch .envrc\r\n"), "deny surface");
    assert_eq!(project.verdict(""), "allow");
}

#[test]
fn the_limit_asks_however_it_is_passed() {
    let project = Project::made_by("mkdir d; cd d; touch $(seq 450)");
    assert_eq!(
        project.verdict("for f in d/*; do ls d/*; done; echo x > .envrc"),
        "ask unreadable"
    );
    let scripts = r#"{"scripts": {"slow": "for f in d/*; do ls d/*; done"}}"#;
    project.world.write("package.json", scripts);
    assert_eq!(
        project.verdict("npm run slow; echo x > .envrc"),
        "ask unreadable"
    );
}
