//! The scripts of the GitHub Action and the GitLab job, against a stub of each forge's API.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use anteroom_testkit::model::{ScriptedModel, Step};
use anteroom_testkit::{loopback_only, tool};
use serde_json::json;

use crate::*;

const GITHUB_SCRIPT: &str = include_str!("../../../../ci/github/gate.sh");
const GITHUB_WORKFLOW: &str = include_str!("../../../../ci/github/gate.yml");
const RUNNER_RECIPE: &str = include_str!("../../../../ci/github/disposable-runner.yml");
const ACTION: &str = include_str!("../../../../action.yml");
const GITLAB_JOB: &str = include_str!("../../../../ci/gitlab/gate.yml");

/// Answers each path that ends as a key of `answers` does, for a request that carries `token`.
fn api(token: &str, answers: Value) -> String {
    let (listener, token) = (TcpListener::bind("127.0.0.1:0").unwrap(), token.to_owned());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request[0].split(' ').nth(1).unwrap();
            let answer = answers
                .as_object()
                .unwrap()
                .iter()
                .find(|(end, _)| path.ends_with(*end));
            match answer.filter(|_| request.iter().any(|line| line.ends_with(&token))) {
                Some((_, body)) => write!(stream, "HTTP/1.0 200 OK\r\n\r\n{body}").unwrap(),
                None => write!(stream, "HTTP/1.0 404 Not Found\r\n\r\n").unwrap(),
            }
        }
    });
    url
}

/// When the stub of GitHub says that the head was pushed, and a time after that.
const PUSHED: &str = "2026-01-02T00:00:00Z";
const LATER: &str = "2026-01-02T00:00:01Z";
const ACTIVITY: &str = "/author/fork/activity?per_page=100&ref=refs%2Fheads%2Fa%26b";

fn request(world: &World) -> Value {
    let head = json!({ "sha": head(world), "ref": "a&b", "repo": { "full_name": "author/fork" } });
    json!({ "number": 1, "base": { "ref": "main" }, "head": head, "user": { "login": "author" } })
}

fn review(name: &str, state: &str, commit: &str, time: &str) -> Value {
    json!({ "user": { "login": name, "type": "User" }, "state": state, "commit_id": commit, "submitted_at": time })
}

fn github(world: &World, answers: Value) -> Finished {
    github_on(world, json!({ "pull_request": request(world) }), answers)
}

fn github_on(world: &World, event: Value, mut answers: Value) -> Finished {
    let token = anteroom_testkit::fake_secret();
    answers["/reviewer/permission"] = json!({ "permission": "write" });
    answers["/outsider/permission"] = json!({ "permission": "read" });
    if answers[ACTIVITY].is_null() {
        let push = |time| json!({ "after": head(world), "timestamp": time });
        answers[ACTIVITY] = json!([push(PUSHED), push("2025-01-01T00:00:00Z")]);
    }
    let event = world.write("../event.json", event.to_string());
    world.sh("git update-ref refs/remotes/origin/main main");
    let mut script = world.command("bash");
    script
        .args(["-c", GITHUB_SCRIPT])
        .env("ANTEROOM", &world.binary)
        .env("GITHUB_EVENT_PATH", event);
    script
        .env("GITHUB_API_URL", api(&token, answers))
        .env("FORGE_TOKEN", &token)
        .env("GITHUB_REPOSITORY", "team/project");
    script.env("RUNNER_TEMP", &world.root).envs([
        ("GITHUB_OUTPUT", "../output"),
        ("GITHUB_STEP_SUMMARY", "../summary"),
    ]);
    script.finish().never_says(&token)
}

#[test]
fn on_github_a_writers_last_verdict_on_the_commit_counts() {
    let world = based_on("");
    commit_tasks(&world, "{}");
    let commit = head(&world);
    let review = |name, state| review(name, state, &commit, LATER);
    let (approval, comment) = (
        review("reviewer", "APPROVED"),
        review("reviewer", "COMMENTED"),
    );

    github(&world, json!({ "&page=1": [] })).exits(1);
    assert!(
        world
            .read("../summary")
            .unwrap()
            .contains("`.vscode/tasks.json`")
    );
    world.sh(r#". ../output; jq -e .runs "$sarif"; jq -e .surfaces "$json""#);
    github(
        &world,
        json!({ "&page=1": [review("outsider", "APPROVED"), review("gone", "APPROVED")] }),
    )
    .exits(1);
    github(
        &world,
        json!({ "&page=1": [approval, review("reviewer", "CHANGES_REQUESTED")] }),
    )
    .exits(1);
    github(
        &world,
        json!({ "&page=1": vec![&comment; 100], "&page=2": [approval, comment] }),
    )
    .ok();
    github(&world, json!({})).exits(2);
    crate::commit(&world, "");
    github(&world, json!({ "&page=1": [approval] }))
        .exits(1)
        .says("another commit");
}

#[test]
fn on_github_an_approval_that_was_moved_to_a_later_push_does_not_count() {
    let world = based_on("");
    commit_tasks(&world, "{}");
    let approved_at = |time| json!([review("reviewer", "APPROVED", &head(&world), time)]);
    github(&world, json!({ "&page=1": approved_at(LATER) })).ok();
    for time in ["2026-01-01T00:00:00Z", PUSHED] {
        github(&world, json!({ "&page=1": approved_at(time) }))
            .exits(1)
            .says("older than the last push");
    }
    github(
        &world,
        json!({ "&page=1": approved_at(LATER), ACTIVITY: [] }),
    )
    .exits(1)
    .says("does not say when");
}

#[test]
fn in_a_merge_queue_the_queues_commit_is_judged_with_the_requests_approvals() {
    let world = based_on("");
    commit_tasks(&world, "{}");
    let name_of = |revision| {
        world
            .sh(&format!("git rev-parse {revision}"))
            .stdout
            .trim()
            .to_owned()
    };
    commit(&world, "git switch -qc queue main; touch .envrc");
    world.sh("git merge -q --squash work; git commit -qm queued; git switch -q work");
    let base = name_of("queue~1");
    let group = json!({ "head_ref": format!("refs/heads/gh-readonly-queue/main/pr-1-{base}"), "base_sha": base, "head_sha": name_of("queue") });
    let queued = |reviews: Value| {
        github_on(
            &world,
            json!({ "merge_group": group }),
            json!({ "/pulls/1": request(&world), "&page=1": reviews }),
        )
    };
    queued(json!([])).exits(1).says(TASKS).never_says(".envrc");
    queued(json!([review(
        "reviewer",
        "APPROVED",
        &name_of("main"),
        LATER
    )]))
    .exits(1);
    queued(json!([review(
        "reviewer",
        "APPROVED",
        &head(&world),
        LATER
    )]))
    .ok();
    github_on(&world, json!({}), json!({}))
        .exits(2)
        .says("needs the event");
}

#[test]
fn the_templates_start_the_gate_whenever_its_verdict_may_change() {
    // YAML 1.1 reads the key `on` as a boolean.
    let events = &yaml(GITHUB_WORKFLOW)["true"];
    assert_eq!(
        events["pull_request"]["types"],
        json!(["opened", "synchronize", "reopened", "edited"])
    );
    assert!(events.get("merge_group").is_some());
    let jobs = yaml(GITLAB_JOB);
    assert_eq!(jobs["anteroom-gate-passed"]["stage"], "test");
    assert_eq!(
        jobs["anteroom-gate-passed"]["extends"],
        ".after-anteroom-gate"
    );
    assert_eq!(
        jobs[".after-anteroom-gate"]["rules"],
        jobs["anteroom-gate"]["rules"]
    );
}

fn yaml(text: &str) -> Value {
    let convert = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
    Command::new("/usr/bin/python3")
        .args(["-c", convert])
        .feed(text)
        .ok()
        .json()
}

#[test]
fn on_gitlab_an_approval_after_the_last_push_counts() {
    let world = based_on("ln -s project ../project.git");
    commit_tasks(&world, "{}");
    let (job, token) = (yaml(GITLAB_JOB), anteroom_testkit::fake_secret());
    let approved_at = |time: Value| {
        let answers = json!({
            "/merge_requests/1": { "author": { "username": "author" } },
            "/versions": [{ "id": 2, "created_at": "2026-01-02T05:30:00.000+05:30", "head_commit_sha": head(&world) }, { "id": 1 }],
            "/approvals": { "approved_by": [{ "user": { "username": "reviewer" }, "approved_at": time }] },
        });
        let mut script = world.command("bash");
        script.args(["-c", job["anteroom-gate"]["script"][0].as_str().unwrap()]);
        script.env(
            "PATH",
            format!("{}:/usr/bin:/bin", world.binary.parent().unwrap().display()),
        );
        script
            .env("CI_API_V4_URL", api(&token, answers))
            .env("ANTEROOM_GITLAB_TOKEN", &token);
        script
            .env("CI_MERGE_REQUEST_PROJECT_URL", &world.workspace)
            .env("CI_COMMIT_SHA", head(&world));
        script.envs([
            ("CI_MERGE_REQUEST_PROJECT_ID", "1"),
            ("CI_MERGE_REQUEST_IID", "1"),
        ]);
        script
            .env("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main")
            .finish()
            .never_says(&token)
    };
    approved_at("2026-01-01T00:00:00.000Z".into()).exits(1);
    assert!(
        world
            .read("anteroom-gate/summary.md")
            .unwrap()
            .contains("asks for review")
    );
    approved_at(Value::Null).exits(1);
    approved_at("2026-01-02T08:59:59.999+09:00".into()).exits(1);
    approved_at("2026-01-01T19:00:00.001-05:00".into()).ok();
    approved_at("2026-01-03T00:00:00.000Z".into())
        .ok()
        .says("approved by reviewer");
}

#[test]
fn actionlint_accepts_the_workflows_and_the_action() {
    let world = world!();
    let lint = || world.command(tool("actionlint/bin/actionlint")).finish();
    world.write("action.yml", ACTION);
    world.write(".github/workflows/agent.yml", RUNNER_RECIPE);
    // Only an action of the same repository is looked into.
    let using = |action| {
        world.write(
            ".github/workflows/gate.yml",
            GITHUB_WORKFLOW.replace("uses: OWNER/anteroom@COMMIT", action),
        )
    };
    using("uses: ./");
    lint().ok();
    using("uses: ./\n        with: {tokn: a}");
    lint()
        .exits(1)
        .says(r#"input "tokn" is not defined in action "anteroom gate""#);
}

#[test]
fn the_recipe_for_a_disposable_runner_hands_back_a_patch_without_the_surfaces() {
    loopback_only(|| {
        let (world, recipe) = (based_on(""), yaml(RUNNER_RECIPE));
        let model = ScriptedModel::start(vec![Step::shell("echo new > source; echo : > .envrc")]);
        let folders = [
            world.binary.parent().unwrap(),
            &tool("claude/node_modules/.bin"),
        ]
        .map(|it| it.display().to_string());
        for step in &recipe["jobs"]["agent"]["steps"].as_array().unwrap()[2..4] {
            let mut script = world.command("bash");
            script.args(["-ec", step["run"].as_str().unwrap()]);
            script.env(
                "PATH",
                format!("{}:/usr/local/bin:/usr/bin:/bin", folders.join(":")),
            );
            script
                .env("RUNNER_TEMP", &world.root)
                .env("GITHUB_SHA", head(&world))
                .env("TASK", "--a task");
            script
                .env("ANTHROPIC_BASE_URL", model.url())
                .env("ANTHROPIC_API_KEY", &model.key)
                .finish()
                .ok();
        }
        world.sh("cat ../../result/held.diff").says(".envrc");
        world
            .sh("git clone -q . ../clone; cd ../clone; git apply ../../result/work.patch; ls -A")
            .says("source")
            .never_says(".envrc");
    });
}
