"""A learner's visit to a site that was really built, which takes pip's and npm's registries."""

import csv
import os
import subprocess
import sys
import zipfile

import pytest
from playwright.async_api import expect

from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.site.visitor import PATIENCE_MS, text_of, visiting

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("NANOCORE_SITE")),
    reason="downloads Pyodide: set NANOCORE_SITE=1",
)

BOOK = Workbook.find()
FIRST = BOOK.exercise("01")
LESSON = BOOK.lesson(FIRST)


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


async def write_answer(page, source):
    await show(page, FIRST.relative_file)
    await page.locator(".jp-FileEditor .cm-content").click()
    await page.keyboard.press("ControlOrMeta+a")
    await page.keyboard.insert_text(source)
    await command(page, "docmanager:save")


async def test_a_learner_goes_from_the_first_lesson_to_a_mark(tmp_path):
    nanocore("site", site := tmp_path / "my course", "--only", "01")
    assert [path.name for path in (site / "files" / "exercises").iterdir()] == [FIRST.id]
    right = BOOK.solution(FIRST).read_text(encoding="utf-8")
    with zipfile.ZipFile(next(site.rglob("nanocore-*.whl"))) as wheel:
        packed = [wheel.read(name) for name in wheel.namelist()]
        assert not [name for name in wheel.namelist() if "/exercises/02" in name]
    assert right.encode() not in packed + [path.read_bytes() for path in site.rglob("*.py")]

    async with visiting(site) as page:
        await page.get_by_role("link", name=LESSON).click()
        outputs = await run(page, LESSON)
        assert [each for each in outputs if each["output_type"] == "error"] == []
        assert "RESTORE" in text_of(outputs) and "not written yet" in text_of(outputs)

        await write_answer(page, f"{right}\n\ndef predict_states(*_, **__):\n    return []\n")
        assert "FAIL" in text_of(await run(page, LESSON, 'check("01")'))
        await write_answer(page, "while True:\n    pass\n")
        assert "endless loop" in text_of(await run(page, LESSON, 'check("01")'))
        await write_answer(page, right)
        shown = text_of(await run(page, LESSON, 'check("01")'))
        assert "FAIL" not in shown and "shows what is left" in shown
        assert "Hint 1 of 3" in text_of(await run(page, "start.ipynb", "hint"))

        page.on("dialog", lambda leaving: leaving.accept())
        await page.reload()
        await page.locator(".jp-Notebook:visible").wait_for()
        assert "Hint 2 of 3" in text_of(await run(page, "start.ipynb", "hint"))
        assert "attempted: 01" in text_of(await run(page, "start.ipynb", "submit"))
        await command(page, "filebrowser:go-to-path", path="/")
        zipped = page.locator(".jp-DirListing-item", has_text="submission.zip")
        await expect(zipped).to_be_visible(timeout=PATIENCE_MS)
        await zipped.click(button="right")
        async with page.expect_download() as download:
            await page.get_by_role("menuitem", name="Download", exact=True).click()
        await (await download.value).save_as(tmp_path / "class" / "ada.zip")

    nanocore("grade", tmp_path / "class", "--only", "01", "--out", tmp_path / "marks")
    with (tmp_path / "marks" / "grades.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert float(row["total"]) == sum(check.points for check in Job(FIRST, b"").checks)
