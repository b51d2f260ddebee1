//! Seeded random work. `ANTEROOM_ROUNDS` asks for more rounds, and `ANTEROOM_SEED` replays one.

use crate::session::play;

#[test]
fn no_unreleased_surface_comes_out_and_no_commit_is_lost() {
    play(include_str!("both_sides.py"), 8);
}

#[test]
fn once_all_is_released_the_host_has_the_refs_of_the_same_steps_outside() {
    play(include_str!("same_refs.py"), 6);
}
