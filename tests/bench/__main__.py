"""Measures nanocore beside its peers and prints a table. docs/benchmarks.md has the method."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench import audit, checking, exploring, gateway, grading, incidents, records, turns
from tests.bench.measuring import ROOT

PARTS = {
    "check": checking,
    "grade": grading,
    "turn": turns,
    "record": records,
    "gateway": gateway,
    "audit": audit,
    "explore": exploring,
    "incident": incidents,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    wanted = parser.parse_args().only or list(PARTS)
    if sys.platform != "linux":
        parser.error("the benchmarks read /proc, so they need Linux")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "nanocore"], check=True)
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}\n")
    print("| Work | nanocore | Beside | Result | Target | Met |\n|---|---|---|---|---|---|")
    missed = 0
    for name in wanted:
        with tempfile.TemporaryDirectory() as scratch:
            for row in PARTS[name].measure(Path(scratch)):
                print(row, flush=True)
                missed += row.met is False
    return 1 if missed else 0


sys.exit(main())
