"""Audits each example in an environment of its own, and prints the verdicts as one table."""

import argparse
import ast
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
OUT = HERE.parent / ".nanocore" / "examples"
NAMES = sorted(path.parent.name for path in HERE.glob("*/agent.py"))


def environment(name: str) -> Path:
    """Install an example's requirements, unless they are there already, and give its Python."""
    folder, wanted = OUT / name / "venv", HERE / name / "requirements.txt"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
        print(f"Installing {name}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        if subprocess.run([*pip, "-r", wanted]).returncode:
            sys.exit(f"{name} could not be installed.")
        installed.write_bytes(wanted.read_bytes())
    return python


def verdicts(name: str) -> dict[str, str]:
    """The example's docstring ends with its command."""
    agent = HERE / name / "agent.py"
    usage = ast.get_docstring(ast.parse(agent.read_bytes())).rpartition("agent.py")[2]
    command = [environment(name), agent, *usage.split()]
    options = ["--json", "--html", OUT / name / "audit.html", "--records", OUT / name / "records"]
    print(f"Auditing {name}", file=sys.stderr)
    audit = [sys.executable, "-m", "nanocore", "audit", *options, "--", *command]
    if not (report := subprocess.run(audit, stdout=subprocess.PIPE).stdout):
        sys.exit(f"{name} could not be audited.")
    return {rule["id"]: rule["verdict"] for rule in json.loads(report)["rules"]}


parser = argparse.ArgumentParser(prog="make audits", description=__doc__)
parser.add_argument("--only", action="append", choices=NAMES, help="audit just this one")
columns = {name: verdicts(name) for name in parser.parse_args().only or NAMES}
print("| Rule |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
for rule in next(iter(columns.values())):
    cells = (column[rule].replace("broken", "**broken**") for column in columns.values())
    print(f"| `{rule}` |", " | ".join(cells), "|")
