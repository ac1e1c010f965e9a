"""A learner's visit to a site that was really built, which takes pip's and npm's registries."""

import csv
import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.site.visitor import text_of, visiting

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("NANOCORE_SITE")),
    reason="downloads Pyodide: set NANOCORE_SITE=1",
)

BOOK = Workbook.find()
FIRST = BOOK.exercise("01")
LESSON = BOOK.lesson(FIRST)
WIDGET = "jupyterapp.shell.currentWidget"
READ = """async path =>
  (await jupyterapp.serviceManager.contents.get(path, { content: true })).content"""


def nanocore(*words):
    subprocess.run([sys.executable, "-m", "nanocore", *map(str, words)], check=True)


async def command(page, name, **arguments):
    script = "async ([name, given]) => void await jupyterapp.commands.execute(name, given)"
    await page.evaluate(script, [name, arguments])


async def show(page, path):
    await command(page, "docmanager:open", path=path)
    await page.wait_for_function(
        """path => (({ context }) => context?.path === path && context.isReady)(
          jupyterapp.shell.currentWidget ?? {})""",
        arg=path,
    )


async def run(page, path, containing=""):
    """Run the code cells that contain a text, as Shift+Enter does, and give their outputs."""
    await show(page, path)
    script = """async (text) => {
      const { content, sessionContext } = jupyterapp.shell.currentWidget;
      await sessionContext.ready;
      const outputs = [];
      for (const [index, { model }] of content.widgets.entries()) {
        if (model.type !== "code" || !model.sharedModel.source.includes(text)) continue;
        content.activeCellIndex = index;
        await jupyterapp.commands.execute("notebook:run-cell");
        outputs.push(...model.outputs.toJSON());
      }
      return outputs;
    }"""
    return await page.evaluate(script, containing)


async def type_in(page, code):
    """Run this in a new cell at the end of the lesson."""
    await show(page, LESSON)
    add = f"cell => void {WIDGET}.context.model.sharedModel.addCell(cell)"
    await page.evaluate(add, {"cell_type": "code", "source": code})
    return text_of(await run(page, LESSON, code))


async def write_answer(page, source):
    await show(page, FIRST.relative_file)
    await page.evaluate(f"text => void {WIDGET}.context.model.sharedModel.setSource(text)", source)
    await command(page, "docmanager:save")


@dataclass(frozen=True)
class Weeks:
    """Two builds: exercise 01, and a week later 02 as well."""

    first: Path
    second: Path

    def put_up(self, site):
        """A browser keeps a file for a tenth of its age without asking, so these are made old."""
        shutil.copytree(self.first, site)
        then = time.time() - 7 * 24 * 3600
        for path in site.rglob("*"):
            os.utime(path, (then, then))
        return site


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    built = Weeks(*(tmp_path_factory.mktemp("week") for _ in range(2)))
    nanocore("site", built.first, "--only", "01")
    nanocore("site", built.second, "--only", "01-02")
    return built


def test_a_site_has_neither_solutions_nor_exercises_that_are_not_released(weeks):
    site, right = weeks.first, BOOK.solution(FIRST).read_bytes()
    assert [path.name for path in (site / "files" / "exercises").iterdir()] == [FIRST.id]
    with zipfile.ZipFile(next(site.rglob("nanocore-*.whl"))) as wheel:
        packed = [wheel.read(name) for name in wheel.namelist()]
        assert not [name for name in wheel.namelist() if "/exercises/02" in name]
    assert right not in packed + [path.read_bytes() for path in site.rglob("*.py")]


async def test_a_learner_goes_from_the_first_lesson_to_a_mark_and_comes_back(weeks, tmp_path):
    async def download(selector):
        async with page.expect_download() as downloading:
            await page.click(selector)
        return Path(await (await downloading.value).path()).read_bytes()

    async with visiting(weeks.put_up(tmp_path / "my course")) as page:
        page.on("dialog", lambda leaving: leaving.accept())
        await visit(page, download, weeks, tmp_path)


async def visit(page, download, weeks, tmp_path):
    """In Chromium or in Firefox, so it uses only what tests/firefox/driver.py has too."""
    right = BOOK.solution(FIRST).read_text(encoding="utf-8")
    await page.wait_for_selector(".jp-Notebook")
    await page.evaluate(READ, "docs/lab.md")
    await page.click(f'.jp-Notebook a[href*="{Path(LESSON).name}"]')
    await page.wait_for_selector(".mathjax_ignore")
    assert ",,," not in await page.inner_text(".mathjax_ignore")  # A saved output.
    outputs = await run(page, LESSON)
    assert [each for each in outputs if each["output_type"] == "error"] == []
    assert "RESTORE" in text_of(outputs) and "not written yet" in text_of(outputs)

    await write_answer(page, f"{right}\n\ndef predict_states(*_, **__):\n    return []\n")
    assert "FAIL" in text_of(await run(page, LESSON, 'check("01")'))
    await write_answer(page, "while True:\n    pass\n")
    assert "endless loop" in text_of(await run(page, LESSON, 'check("01")'))

    said = await type_in(page, "!nanocore reset 01")
    await show(page, FIRST.relative_file)
    await page.wait_for_function(f"() => {WIDGET}.context.model.toString().includes('Exercise 01')")
    backup = re.search(r"kept in (\S+)\.", said)[1]
    await command(page, "filebrowser:go-to-path", path="/")
    await page.wait_for_selector('.jp-DirListing-item[title^="Name: .nanocore"]')
    await show(page, backup)
    assert (
        await page.evaluate(f"() => {WIDGET}.context.model.toString()") == "while True:\n    pass\n"
    )

    await write_answer(page, right)
    shown = text_of(await run(page, LESSON, 'check("01")'))
    assert "FAIL" not in shown and "shows what is left" in shown
    assert "Hint 1 of 3" in await type_in(page, "!nanocore hint 01")
    await type_in(page, "!nanocore incident case-1 --seed 3")
    await show(page, "lessons/case-1/scenario.json")
    assert await page.evaluate(f"() => {WIDGET}.content.editor.getOption('readOnly')") is False

    await show(page, "start.ipynb")
    shutil.rmtree(site := tmp_path / "my course")
    shutil.copytree(weeks.second, site)
    (site / "files" / "docs" / "lab.md").write_text("Corrected.", encoding="utf-8")
    await page.set_viewport_size({"width": 820, "height": 900})
    await page.reload()
    await page.wait_for_function("() => window.jupyterapp?.restored.then(() => true)")
    await page.wait_for_function("() => jupyterapp.shell.leftCollapsed")
    await page.set_viewport_size({"width": 1280, "height": 900})
    await show(page, BOOK.exercise("02").relative_file)
    assert await page.evaluate(READ, "docs/lab.md") == "Corrected."
    assert "Hint 2 of 3" in text_of(await run(page, "start.ipynb", "hint"))
    assert BOOK.exercise("02").title in text_of(await run(page, "start.ipynb", "check"))

    assert "attempted: 01" in text_of(await run(page, "start.ipynb", "submit"))
    await command(page, "filebrowser:go-to-path", path="/")
    await page.click('.jp-DirListing-item[title^="Name: submission.zip"]', button="right")
    (tmp_path / "class").mkdir()
    # Selenium cannot click the item itself, which is laid out as a table's row.
    zipped = await download('.lm-Menu-item[data-command="filebrowser:download"] .lm-Menu-itemLabel')
    (tmp_path / "class" / "ada.zip").write_bytes(zipped)
    nanocore("grade", tmp_path / "class", "--only", "01", "--out", tmp_path / "marks")
    with (tmp_path / "marks" / "grades.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert float(row["total"]) == sum(check.points for check in Job(FIRST, b"").checks)
