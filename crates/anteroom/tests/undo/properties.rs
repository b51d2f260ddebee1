//! Seeded random work. `ANTEROOM_ROUNDS` asks for more rounds, and `ANTEROOM_SEED` replays one.

use anteroom_testkit::{Finish, world};

use crate::session::seeds;

fn play(script: &str, usual_rounds: u32) {
    let (world, seeds) = (world!(), seeds(usual_rounds));
    world.write("rounds.py", include_str!("rounds.py"));
    let mut python = world.command("/usr/bin/python3");
    python
        .arg(world.write("script.py", script))
        .arg(&world.binary)
        .args([seeds.start, seeds.end].map(|seed| seed.to_string()));
    python
        .finish()
        .ok()
        .says(&format!("{} rounds passed", seeds.len()));
}

#[test]
fn no_version_of_the_persons_is_lost_and_undo_gives_back_the_tree() {
    play(include_str!("interleaving.py"), 12);
}

#[test]
fn everyday_git_gives_the_same_statuses_and_trees_inside_as_outside() {
    play(include_str!("git_sequences.py"), 6);
}
