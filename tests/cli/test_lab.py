"""`nanocore lab`, in a real browser."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.workbook.course.toy import NO_UPPER_LIMIT, write_workbook

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def address(tmp_path):
    """Started by make with ARGS, from a shell that knows nothing of the environment."""
    book = write_workbook(tmp_path / "CS101 [Fall] é")
    book.exercises[0].file.write_text(NO_UPPER_LIMIT, encoding="utf-8")
    recipe = f"\t@exec {shlex.quote(sys.executable)} -m nanocore $@ $(EX) $(ARGS)\n"
    (book.root / "Makefile").write_text(f"lab check hint:\n{recipe}", encoding="utf-8")
    options = "--no-browser --allow-root --ip=127.0.0.1 --port=0 --IdentityProvider.token=t"
    options += " --LabApp.extension_manager=readonly"  # The default one asks PyPI.
    environment = {"PATH": os.defpath, "HOME": str(tmp_path), "SHELL": "/bin/bash"}
    with subprocess.Popen(
        [shutil.which("make"), "lab", f"ARGS={options}"],
        cwd=book.root,
        env=environment | {"LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as make:
        try:
            found = (re.search(r"http://127.0.0.1:[1-9]\d*", line) for line in make.stderr)
            yield next(filter(None, found))[0]
        finally:
            make.terminate()
            make.communicate()


async def test_the_commands_that_a_failure_prints_work_in_the_terminal(page, address):
    frames = asyncio.Queue()  # The terminal is drawn on a canvas, so its text is read in transit.

    def listen(socket):
        if "/terminals/" in socket.url:
            socket.on("framereceived", lambda frame: frames.put_nowait(json.loads(frame)))

    async def run(line, until=r"ended \d+"):
        await page.keyboard.insert_text(line)
        await page.keyboard.press("Enter")
        text = ""
        while not re.search(until, text):
            kind, *parts = await asyncio.wait_for(frames.get(), 60)
            text += re.sub(r"\x1b\[[\d;?]*\w", "", parts[0]) if kind == "stdout" else ""
        return text

    def command(line):
        return run(f"{line}; echo ended $?")

    page.on("websocket", listen)
    await page.goto(f"{address}/lab/tree/lessons?token=t")
    await page.locator(".jp-DirListing-item", has_text="01_first").wait_for(timeout=90_000)
    await page.locator(".jp-LauncherCard", has_text="Terminal").click()
    await frames.get()
    await page.locator(".jp-Terminal").click()

    assert "ended 0" in await command("python -c 'import nanocore' && ls exercises/90_clamp")
    for first in ("nanocore check 90", "make check EX=90", "cd lessons; make check EX=90"):
        printed = dict(re.findall(r"  (Replay|Debug|Hint) +(.*?)\r", await command(first)))
        assert "the values differ" in await command(printed["Replay"])
        assert "Hint 1 of 3" in await command(printed["Hint"])
    await run(printed["Debug"], until=r"\(Pdb\)")
    await run("p high > low", until="True")
    await run("q", until="You stopped the check")
