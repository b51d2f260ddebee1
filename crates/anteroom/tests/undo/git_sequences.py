"""Random everyday git commands, on two copies of a project with surfaces and hidden files.

One copy is worked on inside a run and one outside. Every command must end with the same status and leave the
same files, a placeholder standing for its value. Once all is released, the two hosts' trees must be the same.
"""

import random
import re
import secrets
from pathlib import Path

from rounds import anteroom, assert_same, play, sh, tree

SETUP = r"""git init -q --template=; mkdir -p src .github/workflows .vscode
printf '{\n  "name": "app",\n  "description": "d0",\n  "license": "MIT",\n  "private": true,\n  "version": "1.0.0"\n}\n' > package.json
printf '[package]\nname = "app"\nversion = "1.0.0"\n' > Cargo.toml; printf '[project]\nname = "app"\nversion = "1.0.0"\n' > pyproject.toml
echo 'name: ci' > .github/workflows/ci.yml; echo '{"editor.tabSize": 2}' > .vscode/settings.json
echo PORT=0 > .env.development; echo .env > .gitignore; seq 9 > src/a.txt; git add -A; git commit -qm base
git switch -qc feature; sed -i s/1.0.0/1.1.0/ package.json Cargo.toml; git commit -qam bump
echo 'on: push' >> .github/workflows/ci.yml; echo 'use nix' > .envrc; git add -A; git commit -qm workflow
git switch -qc fix main; sed -i s/d0/d1/ package.json; sed -i s/1.0.0/1.0.1/ pyproject.toml; git commit -qam describe
git switch -q main; echo readme > README; git add -A; git commit -qm readme"""
REPORT = """echo "status $?"; git status --porcelain --branch; git log --format=%s --branches | sort; git stash list | wc -l
find . -path ./.git -prune -o -type f -print | sort | xargs grep -r ''"""
CLOCK = "export GIT_EDITOR=true GIT_AUTHOR_DATE='2026-01-01 00:00:00Z' GIT_COMMITTER_DATE='2026-01-01 00:00:00Z'"


def command(rng: random.Random, number: int) -> str:
    branch = rng.choice(["main", "feature", "fix"])
    manifest = rng.choice(["package.json", "Cargo.toml", "pyproject.toml"])
    edit = rng.choice([
        f"sed -i -E 's/1\\.[0-9]+\\.[0-9]+/1.{number}.0/' {manifest}", f"echo {number} >> src/a.txt", f"echo {number} > src/new{number}.txt",
        f"sed -i s/^PORT=.*/PORT={number}/ .env.development", f"""echo '{{"editor.tabSize": {number}}}' > .vscode/settings.json""",
    ])
    commit = f"git add -A -- . ':!.env.development' && git commit -qm step{number}"
    return rng.choice([
        edit, edit, f"{edit}; {commit}", f"{edit}; {commit}", f"{edit}; git commit -qam step{number}", "git add -A",
        "git stash", "git stash -u", "git stash pop", "git stash; git stash pop", f"git switch {branch}", f"git switch {branch}",
        f"git rebase --autostash {branch} || git rebase --abort", f"git cherry-pick {branch} || git cherry-pick --abort",
        f"git merge {branch} || git merge --abort", "git revert HEAD || git revert --abort", "git commit --amend --no-edit",
        "git reset --hard", "git reset --hard HEAD~", "git reset HEAD~", "git restore .", f"git checkout {branch} -- {manifest}",
        "git clean -fd", f"git mv src/a.txt src/a{number}.txt",
    ])


def play_round(rng: random.Random, folder: Path, steps: list[str]) -> None:
    secret = secrets.token_hex(16)
    steps.extend(command(rng, number) for number in range(2, 22))
    script = "\n".join([CLOCK, *(f"echo step {at}; ({step}) >/dev/null 2>&1; {REPORT}" for at, step in enumerate(steps))])
    inside, outside = folder / "inside", folder / "outside"
    for project in inside, outside:
        project.mkdir()
        assert sh(project, f"set -e; {CLOCK}\n{SETUP}\necho API_TOKEN={secret} | tee .env >> .env.development").returncode == 0

    ran = anteroom(inside, "run", "--", "sh", "-c", script)
    assert secret not in ran.stdout, "the agent read a hidden value"
    general = lambda text: re.sub(rf"anteroom-hidden-value-\w+|{secret}", "SECRET", text).split("step ")
    for expected, found in zip(general(sh(outside, script).stdout), general(ran.stdout), strict=True):
        assert expected == found, f"outside, step {expected}\ninside, step {found}"

    released = anteroom(inside, "review", "release", "--all", "--reason", "read them")
    assert released.returncode == 0, released.stderr
    trees = [{path: it for path, it in tree(project).items() if not path.startswith(".git/")} for project in (outside, inside)]
    assert_same(*trees, "the hosts differ")


play(play_round)
