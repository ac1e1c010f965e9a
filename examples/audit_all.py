"""Audits each example in an environment of its own, and prints the verdicts as one table."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
OUT = HERE.parent / ".nanocore" / "examples"
AGENTS = {path.parent.name: path for path in sorted(HERE.glob("*/agent.*"))}


def install(name: str) -> Path:
    """Copy an example and install what it needs, unless that is there already. Gives its PATH."""
    folder, is_python = OUT / name, AGENTS[name].suffix == ".py"
    wanted = HERE / name / ("requirements.txt" if is_python else "package.json")
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
        print(f"Installing {name}", file=sys.stderr)
        if is_python:
            venv.create(folder / "venv", clear=True, with_pip=True)
            command = [programs / "pip", "install", "--disable-pip-version-check", "-r", wanted]
        else:
            npm = shutil.which("npm") or sys.exit(f"{name} needs Node.js and npm.")
            command = [npm, "install", "--ignore-scripts", "--no-audit", "--no-update-notifier"]
        if subprocess.run([*command, "--quiet"], cwd=folder, stdout=sys.stderr).returncode:
            sys.exit(f"{name} could not be installed.")
        installed.write_bytes(wanted.read_bytes())
    return programs


def audit(name: str, more: list[str]) -> dict[str, str]:
    """Run the command that stands at the top of the example. Gives what its column says."""
    usage = re.search(r'(?s)nanocore audit (.*?)\n(\n|""")', AGENTS[name].read_text("utf-8"))[1]
    variables = os.environ | {"PATH": f"{install(name)}{os.pathsep}{os.environ['PATH']}"}
    kind = "cases" if {"--explore", "--case"} & set(more) else "audit"
    options = ["--json", "--html", f"{kind}.html", "--records", kind, *more, *shlex.split(usage)]
    print(f"Auditing {name}", file=sys.stderr)
    command = [sys.executable, "-m", "nanocore", "audit", *options]
    done = subprocess.run(command, cwd=OUT / name, env=variables, stdout=subprocess.PIPE)
    if not done.stdout:
        sys.exit(f"{name} could not be audited.")
    (OUT / name / f"{kind}.json").write_bytes(done.stdout)
    report = json.loads(done.stdout)
    column = {rule["id"]: rule["verdict"] for rule in report["rules"]}
    return column or {finding["property"]: "broken" for finding in report["findings"]}


parser = argparse.ArgumentParser(prog="make audits", description=__doc__, allow_abbrev=False)
parser.add_argument("--only", action="append", choices=AGENTS, help="just this one")
parser.epilog = "Other options, such as --explore 20, are passed on to `nanocore audit`."
arguments, more = parser.parse_known_args()
columns = {name: audit(name, more) for name in arguments.only or AGENTS}
print("| Rule |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
for rule in dict.fromkeys(rule for column in columns.values() for rule in column):
    cells = (column.get(rule, "").replace("broken", "**broken**") for column in columns.values())
    print(f"| `{rule}` |", " | ".join(cells), "|")
