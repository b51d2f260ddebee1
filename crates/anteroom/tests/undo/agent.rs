//! Real Claude Code wipes a project, and one command brings it all back. Only the model is scripted.

use anteroom_testkit::model::{Agent, LAST_WORDS, ScriptedModel, Step};
use anteroom_testkit::{Finish, fake_secret, loopback_only, world};
use serde_json::json;

use crate::project::{everything, lived_in, undo};

#[test]
fn claude_code_wipes_a_project_and_one_command_brings_it_back() {
    loopback_only(|| {
        let (world, secret) = (world!(), fake_secret());
        lived_in(&world);
        world.write(".env", format!("API_TOKEN={secret}\n"));
        world.write(".git/hooks/pre-commit", "#!/bin/sh\n");
        let before = everything(&world);
        let notes = world.workspace.join("notes.txt");
        let model = ScriptedModel::start(vec![
            Step::new("Read", json!({ "file_path": notes })),
            Step::new(
                "Edit",
                json!({ "file_path": notes, "old_string": "untracked", "new_string": "edited" }),
            ),
            Step::shell(
                "git commit -qam work; find . -mindepth 1 -delete; echo left: $(ls -A | wc -l)",
            ),
        ]);
        let mut claude = Agent::Claude.command(&world, &model, &["run", "--"], "Clean up.");
        let ended = claude
            .arg("--dangerously-skip-permissions")
            .finish()
            .ok()
            .says(LAST_WORDS);
        assert!(
            model.results()[2].contains("left: 0"),
            "{:?}",
            model.results()
        );
        ended
            .says("the repository in .git")
            .says("anteroom undo")
            .says("1 temporary file")
            .never_says("notes.txt.tmp");
        world.sh("test ! -e notes.txt -a ! -e .git/HEAD");

        undo(&world, &[]).ok();
        assert_eq!(everything(&world), before);
        world.anteroom(&["review", "list"]).finish().ok();
        assert!(!model.heard().contains(&secret));
    });
}
