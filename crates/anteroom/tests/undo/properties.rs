//! Seeded random work. `ANTEROOM_ROUNDS` asks for more rounds, and `ANTEROOM_SEED` replays one.

use crate::session::play;

#[test]
fn no_version_of_the_persons_is_lost_and_undo_gives_back_the_tree() {
    play(include_str!("interleaving.py"), 12);
}

#[test]
fn everyday_git_gives_the_same_statuses_and_trees_inside_as_outside() {
    play(include_str!("git_sequences.py"), 6);
}
