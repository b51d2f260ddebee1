"""The same random git commands inside a run and outside one.

Each must end with the same status and show the same state. Once all is released, the two hosts must have the same
branches, `HEAD`, stash, index and files.
"""

import random
from pathlib import Path

from rounds import anteroom, assert_same, play, sh, tree
from steps import SETUP, agent_step

CLOCK = "export GIT_EDITOR=true GIT_AUTHOR_DATE='2026-01-01 00:00:00Z' GIT_COMMITTER_DATE='2026-01-01 00:00:00Z'"
OWN = "git for-each-ref refs/heads; git rev-parse HEAD --symbolic-full-name HEAD; git stash list --format=%H; git ls-files --stage; git status -s"


def play_round(rng: random.Random, folder: Path, steps: list[str]) -> None:
    steps.extend(agent_step(rng, number) for number in range(16))
    script = "\n".join([CLOCK, *(f"echo step {at}; ({step}) >/dev/null 2>&1; echo $?; git for-each-ref; {OWN}" for at, step in enumerate(steps))])
    inside, outside = folder / "inside", folder / "outside"
    for project in inside, outside:
        project.mkdir()
        sh(project, f"{CLOCK}\n{SETUP}")
    found = anteroom(inside, "run", "--", "sh", "-c", script).stdout
    for expected, seen in zip(sh(outside, script).stdout.split("step "), found.split("step "), strict=True):
        assert expected == seen, f"outside, step {expected}\ninside, step {seen}"

    released = anteroom(inside, "review", "release", "--all", "--reason", "read them")
    assert released.returncode == 0, released.stderr
    expected, seen = (sh(project, OWN).stdout for project in (outside, inside))
    assert expected == seen, f"outside:\n{expected}\non the host:\n{seen}\n{released.stdout}"
    files = [{path: it for path, it in tree(project).items() if not path.startswith(".git/") and it[1]} for project in (outside, inside)]
    assert_same(*files, "the hosts' files differ")


play(play_round)
