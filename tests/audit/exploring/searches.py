"""The long searches behind the figures in docs/exploring.md: `make searches`."""

import argparse
import os
import sys
import tempfile
import tomllib
from pathlib import Path
from statistics import median

from nanocore.audit import AgentFile, explore
from nanocore.audit.exploring import workers
from nanocore.workbook import lab

AGENTS = Path(__file__).parents[1] / "agents"
SOUND = sorted((AGENTS / "sound").glob("*.py"))
LEDGER = AGENTS / "sound/ledger.py"
NANOCORE = AGENTS.parents[2] / "examples/nanocore_agent.py"
BUGS = tomllib.loads((AGENTS / "combinations.toml").read_text(encoding="utf-8"))["bug"]
EDITS = {bug["name"]: bug["edits"] for bug in BUGS}
SEEDS, MOST_CASES = range(1, 10), 200


def planted(name, folder):
    source = LEDGER.read_text(encoding="utf-8")
    for old, new in EDITS[name]:
        assert source.count(old) == 1, f"{name}: {old}"
        source = source.replace(old, new)
    (path := Path(folder, f"{name}.py")).write_text(source, encoding="utf-8")
    return AgentFile(path)


def until_found(agent, seed):
    """Search, and stop at the first finding as Ctrl-C would."""

    def stop(found):
        if found.bugs:
            raise KeyboardInterrupt

    return explore(agent, MOST_CASES, seed=seed, on_progress=stop)


def combinations(jobs):
    def row(name):
        with tempfile.TemporaryDirectory() as folder:
            agent = planted(name, folder)
            if not (first := until_found(agent, SEEDS[0])).bugs:
                return f"| {name} | not found | | |"
            found = [first, *(until_found(agent, seed) for seed in SEEDS[1:])]
        counts = [each.cases if each.bugs else float("inf") for each in found]
        broken = sorted({bug.finding.property for each in found for bug in each.bugs})
        return f"| {name} | {median(counts)} | {max(counts)} | {', '.join(broken)} |"

    print("| Bug | Median cases | Most | Broken |\n|---|---|---|---|")
    for line in workers.each(row, [*EDITS], jobs, in_threads=False):
        print(line, flush=True)


def survives(name, agent, cases, jobs):
    found = explore(agent, cases, seed=1, jobs=jobs)
    print(f"{name}: {found.failed} of {found.cases:,} cases failed", *found.bugs, sep="\n")
    return not found.bugs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make searches", description=__doc__)
    parser.add_argument("--only", choices=["combinations", "sound", "nanocore"])
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if options.only in (None, "combinations"):
        combinations(options.jobs)
    runs = []
    if options.only in (None, "sound"):
        runs += [(path.stem, AgentFile(path), 2000 if path == LEDGER else 300) for path in SOUND]
    if options.only in (None, "nanocore"):
        runs += [("over HTTP", AgentFile(NANOCORE), 5000), ("in the lab", lab.Runtime(), 15_000)]
    survived = [survives(*run, options.jobs) for run in runs]
    sys.exit(not all(survived))
