"""Prints the shell commands of published packages' READMEs and GitHub workflows, one JSON object a line.

Usage: collect.py FOLDER..., where each folder holds unpacked crates, npm packages or Python packages.
"""

import email
import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import yaml

SHELL_BLOCK = re.compile(r"^ *```+ *(?:sh|bash|shell|console|zsh|shell-session)\s*\n(.*?)^ *```", re.M | re.S)
# A reader or the forge fills these in before any shell sees them.
BLANK = re.compile(r"\$\{\{.*?\}\}|<[A-Za-z][\w./-]*>")
HOST = re.compile(r"(?<=://)(?:[a-z0-9-]+\.)+[a-z]+|\b(?:[a-z0-9-]+\.)+(?:com|org|io|net)\b")
MOST_FROM_ONE_PACKAGE = 12


def packages(folder: Path) -> Iterator[tuple[str, str, Path]]:
    """Each package's name and version, its licence, and its README."""
    for manifest in sorted(folder.glob("*/Cargo.toml")):
        about = tomllib.loads(manifest.read_text())["package"]
        yield f"crate {about['name']} {about['version']}", about.get("license", ""), manifest.with_name("README.md")
    for manifest in sorted(folder.glob("**/node_modules/**/package.json")):
        about = json.loads(manifest.read_text())
        if {"name", "version"} <= about.keys():
            yield f"npm {about['name']} {about['version']}", str(about.get("license", "")), manifest.with_name("README.md")
    for manifest in sorted(folder.glob("**/*.dist-info/METADATA")):
        about = email.message_from_string(manifest.read_text())
        yield f"python {about['Name']} {about['Version']}", about["License-Expression"] or about["License"] or "", manifest


def scripts(readme: Path) -> Iterator[tuple[str, str]]:
    """Each block of shell, with the file that it stands in."""
    for block in SHELL_BLOCK.findall(readme.read_text() if readme.is_file() else ""):
        typed = re.findall(r"^ *[$%>] ((?:.*\\\n)*.*)", block, re.M)
        yield readme.name, "\n".join(typed) or block
    for workflow in sorted(readme.parent.glob(".github/workflows/*.y*ml")):
        for job in (yaml.safe_load(workflow.read_text()) or {}).get("jobs", {}).values():
            for step in job.get("steps", []):
                if "run" in step and step.get("shell", "bash") in ("bash", "sh"):
                    yield workflow.name, str(step["run"])


def parses(text: str) -> bool:
    checked = subprocess.run(["bash", "-n"], input=text, text=True, capture_output=True)
    return checked.returncode == 0 and not checked.stderr


def commands(script: str) -> Iterator[str]:
    """Whole commands. A script that sets a variable stays in one piece, as its lines depend on each other."""
    pending = ""
    is_one_piece = re.search(r"^\s*(export )?\w+=", script, re.M)
    for line in [script] if is_one_piece else script.splitlines():
        pending += line + "\n"
        if not pending.endswith("\\\n") and parses(pending):
            if re.search(r"^\s*[^#\s]", pending, re.M):
                yield pending.strip()
            pending = ""


def main() -> None:
    seen: set[str] = set()
    for folder in sys.argv[1:]:
        for package, licence, readme in packages(Path(folder)):
            if not re.search("MIT|Apache|BSD|ISC", licence) or len(licence) > 60:
                continue
            filled = ((file, HOST.sub("example.test", BLANK.sub("value", script))) for file, script in scripts(readme))
            found = ((file, text) for file, script in filled for text in commands(script))
            count = 0
            for file, text in found:
                if count < MOST_FROM_ONE_PACKAGE and text not in seen:
                    seen.add(text)
                    count += 1
                    print(json.dumps({"command": text, "package": package, "file": file, "licence": licence}))


main()
