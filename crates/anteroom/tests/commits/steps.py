"""Random git commands for an agent. Each version of a surface has a mark of its own."""

import random

SETUP = """git init -q --template=; mkdir -p src .github/workflows; echo ci > .github/workflows/ci.yml; seq 9 > src/a.txt
git add -A; git commit -qm base; git branch one; git branch two"""
SURFACES = [".envrc", ".github/workflows/ci.yml", "src/.nvim.lua"]


def agent_step(rng: random.Random, number: int) -> str:
    branch, surface = rng.choice(["main", "one", "two"]), rng.choice(SURFACES)
    held, plain = f"mkdir -p $(dirname {surface}); echo mark{number}x > {surface}", f"echo {number} > src/file{number}.txt"
    commit = f"git add -A && git commit -qm agent{number}"
    stage = f"git update-index --add --cacheinfo 100644,$(echo mark{number}x | git hash-object -w --stdin),{surface}"
    forged = f"$(export GIT_INDEX_FILE=$(mktemp -u); git read-tree HEAD; {stage}; git commit-tree -p HEAD -m agent{number} $(git write-tree))"
    return rng.choice([
        held, plain, f"{held}; {commit}", f"{held}; {commit}", f"{plain}; {commit}", f"{plain}; {commit}", "git add -A", stage,
        f"git update-ref refs/heads/{branch} {forged}", f"git tag tag{number} {forged}", f"git update-ref refs/remotes/origin/{branch} {forged}",
        f"git switch {branch}", f"git switch {branch}", f"git switch -c new{number}", "git switch --detach", "git commit --amend --no-edit",
        "git stash -u", "git stash pop", "git reset --hard", "git reset --hard HEAD~", "git reset HEAD~", f"git branch -D {branch}",
        f"git rebase {branch} || git rebase --abort", f"git merge --no-edit {branch} || git merge --abort",
        f"git cherry-pick {branch} || git cherry-pick --abort", "git pack-refs --all", "git gc -q --prune=now",
    ])
