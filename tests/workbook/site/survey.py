"""`make browser`: build the site, and run every lesson and check every solution in Chromium.

Arguments narrow it: `lessons/04 06` is one lesson and one solution. It fails if a cell raises or
a solution does not pass. A cell that shows something else than on a computer is only noted.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path

from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.site.build import build
from tests.workbook.site.visitor import kernel, text_of, visiting

CHECK = """
from pathlib import Path
from nanocore.workbook.course import check

Path("/tmp", {name!r}).write_bytes({source!r})
checked = check({id!r}, answers="/tmp")
print(checked.result.status)
if checked.result.points < checked.result.max_points:
    print(checked)
"""


async def run_lesson(page, path):
    """The number of cells, and what there is to say about them, as (kind, text)."""
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    notes = []
    async with kernel(page, f"lessons/{path.name}") as run:
        for number, cell in enumerate(cells, 1):
            outputs = await run(source := "".join(cell["source"]))
            shown = text_of(outputs)
            if any(output["output_type"] == "error" for output in outputs):
                notes.append(("raised", f"cell {number}: {shown[-300:]}"))
            elif shown.startswith("This needs"):
                notes.append(("skipped", f"cell {number}"))
            elif shown != text_of(cell["outputs"]) and "NBVAL_" not in source:
                notes.append(("differs", f"cell {number}"))
    return len(cells), notes


async def survey(site, book, wanted):
    def chosen(name):
        return not wanted or name.startswith(tuple(wanted))

    sound = True
    async with visiting(site) as page:
        await page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        for path in sorted(book.root.glob("lessons/*.ipynb")):
            if chosen(f"lessons/{path.name}"):
                count, notes = await run_lesson(page, path)
                print(f"{path.stem}: {count} cells", *map(" ".join, notes), sep="\n  ", flush=True)
                sound &= all(kind != "raised" for kind, _ in notes)
        async with kernel(page, "survey.ipynb") as run:  # One for all, as a learner would have.
            for exercise in filter(lambda each: chosen(each.id), book.exercises):
                path = book.solution(exercise)
                code = CHECK.format(id=exercise.id, name=path.name, source=path.read_bytes())
                print(f"{exercise.id}: {(said := text_of(await run(code)))}", flush=True)
                sound &= said.startswith("passed")
    return sound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wanted", nargs="*")
    parser.add_argument("--site", type=Path, help="one that is built already")
    options, book = parser.parse_args(), Workbook.find()
    with tempfile.TemporaryDirectory() as scratch:
        site = options.site or Path(scratch, "site")
        if not options.site:
            build(site, book)
        sys.exit(not asyncio.run(survey(site.resolve(), book, options.wanted)))


if __name__ == "__main__":
    main()
