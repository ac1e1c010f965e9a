"""`make mutants`: how many small changes to a solution do its exercise's checks notice?"""

import argparse
import gc
import json
import random
import sys
from collections import Counter
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from tests.mutants.listed import HARMLESS, MISSED, file_for, known_survivors
from tests.mutants.making import mutants
from tests.mutants.trying import KERNEL, Checks

NOTES = Path(sys.prefix) / "mutants"  # For each exercise, which check last killed each mutant.


def measure(book, exercise, options):
    solution, earlier = book.solution(exercise), book.earlier_stages(exercise)
    source = solution.read_text("utf-8")
    checks = Checks([exercise, *reversed(earlier)], source)
    scaffold = exercise.scaffold().decode()
    before = book.solution(earlier[-1]).read_text("utf-8") if earlier else ""
    made = list(mutants(source, scaffold, before))
    chosen = random.Random(0).sample(made, len(made))[: options.sample]
    listed, notes = known_survivors(exercise), NOTES / f"{exercise.id}.json"
    killers = json.loads(notes.read_bytes()) if notes.exists() else {}
    counts = Counter()
    gc.collect()
    for mutant in sorted(chosen, key=lambda mutant: mutant.line):
        name, remark = mutant.name, ""
        if not (options.again and (killers.get(name) or name in listed)):
            result = checks.first_failure(mutant, killers.get(name))
            killers[name] = result.first_failed.name if result and result.is_verdict else None
            write_whole(notes, json.dumps(killers))
            if result and result.ending == "limit":
                print(f"    Killed by a limit: {name}. {result.first_failed.failure.message}")
            if result and not result.is_verdict:
                remark = f" No verdict: {result.first_failed.failure.message}"
        if killers.get(name) and name in listed:
            print(f"    Listed as a survivor, but {killers[name]} kills it: {name}")
        outcome = "killed" if killers.get(name) else listed.get(name, "survived")
        counts[outcome] += 1
        if outcome == "survived":
            print(f"    {json.dumps(name, ensure_ascii=False)},  # Line {mutant.line}.{remark}")
    for name in sorted(listed.keys() - {mutant.name for mutant in made}):
        print(f"    Listed as a survivor, but no longer made: {name}")
    print(f"{exercise.id}, {len(chosen)} of {len(made)} mutants: {summary(counts)}", flush=True)
    return counts


def summary(counts):
    killed, harmful = counts["killed"], counts["killed"] + counts[MISSED] + counts["survived"]
    share = f" ({killed / harmful:.1%})" if harmful else ""
    others = ", ".join(f"{counts[kind]} {words}" for kind, words in HARMLESS.items())
    return f"{killed} of {harmful} killed{share}; {others}"


def main():
    parser = argparse.ArgumentParser(prog="make mutants", description=__doc__)
    parser.add_argument("exercises", nargs="*", help="such as 07 or 01-30; all by default")
    parser.add_argument("--sample", type=int, help="try this many for each, with a fixed seed")
    parser.add_argument("--again", action="store_true", help="skip those killed before, or listed")
    options = parser.parse_args()
    if gaps := KERNEL.gaps():
        raise NanocoreError(f"This needs Linux 6.2 or later. Here a mutant could {gaps[0]}.")
    book, total = Workbook.find(), Counter()
    wanted = book.listed(options.exercises) or book.exercises
    NOTES.mkdir(exist_ok=True)
    for exercise in book.exercises:
        has_code = exercise.kind in ("build", "diagnose") or file_for(exercise).exists()
        if exercise in wanted and has_code:
            total += measure(book, exercise, options)
    print(f"In all: {summary(total)}")
    return 1 if total["survived"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NanocoreError as error:
        sys.exit(str(error))
