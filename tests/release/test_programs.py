"""What was written against a release keeps working.

An answer is checked once: if it and its checks are still today's, `verify` has it in hand.
"""

import asyncio
import json
import multiprocessing
import os
import runpy
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from typer.main import get_command

from nanocore.cli.main import app
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import CAN_FORK, run_all
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.lab import draw
from nanocore.workbook.notebooks import rerun
from tests.release.conftest import RELEASES

ROOT = Path(__file__).parents[2]
LESSONS = {"216489b": 13, "b0eb8e0": 17}


def in_a_fork(function, *arguments):
    """It has this process's imports, and what it does to them stays with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork" if CAN_FORK else None)) as pool:
        return pool.submit(function, *arguments).result()


def code_of(lesson):
    cells = json.loads(lesson.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def run_cells(folder, cells):
    """As a kernel does: inside a running loop, and drawing each cell's last value."""
    from IPython.core.interactiveshell import InteractiveShell

    os.chdir(folder)
    os.environ.pop("NANOCORE_CONFIG", None)
    os.environ["IPYTHONDIR"] = str(folder / ".ipython")
    shell = InteractiveShell.instance()

    async def run():
        for cell in cells:
            done = await shell.run_cell_async(cell, transformed_cell=shell.transform_cell(cell))
            assert done.success, f"{done.error_before_exec or done.error_in_exec!r} in:\n{cell}"
            getattr(done.result, "_repr_html_", str)()

    asyncio.run(run())


@pytest.mark.parametrize(
    ("release", "number"),
    [(commit, number + 1) for commit in RELEASES for number in range(LESSONS[commit])],
    indirect=["release"],
)
def test_its_lessons_run(release, number):
    # These are slow the first time, so they are done once, and not in every fork.
    pytest.importorskip("IPython.core.interactiveshell")
    assert str(source := draw.source(code_of)) and source.html()
    assert len(list(release.workbook.glob("lessons/*.ipynb"))) == LESSONS[release.commit]
    (lesson,) = release.workbook.glob(f"lessons/{number:02}_*.ipynb")
    in_a_fork(run_cells, lesson.parent, code_of(lesson))


def test_a_released_lesson_can_be_rerun_in_a_kernel(unpacked):
    (lesson,) = unpacked(RELEASES[0]).workbook.glob("lessons/12_*.ipynb")
    before = code_of(lesson)
    rerun(lesson)  # It raises if a cell does.
    assert code_of(lesson) == before


def right_answers(answered, checked):
    """Each right answer of one workbook under the checks of another, by all that decides it."""
    jobs = {}
    for old in answered.exercises:
        exercise = checked.exercise(old.id)
        files = [path for path in sorted(exercise.folder.glob("*")) if path.is_file()]
        read = [p.read_bytes() for p in files if p.name not in ("README.md", "exercise.toml")]
        paths = list(answered.solution(old).parent.glob("*.py"))
        assert len(paths) == 2 or old.shared
        for path in paths:
            jobs[path.read_bytes(), *read] = Job(exercise, path.read_bytes(), path=path)
    return jobs


def test_the_right_answers_of_each_get_full_marks_from_its_own_checks_and_from_today_s(
    unpacked, in_a_small_process
):
    today, jobs = Workbook.find(ROOT), {}
    for commit in RELEASES:
        old = Workbook.find(unpacked(commit).workbook)
        jobs |= right_answers(old, old) | right_answers(old, today)
    verified = right_answers(today, today)
    results = in_a_small_process(run_all, [job for key, job in jobs.items() if key not in verified])
    assert results and [(r.file, r.first_failed) for r in results if r.status != "passed"] == []


def test_its_scaffolds_are_still_no_attempt(release):
    today = Workbook.find(ROOT)
    for exercise in Workbook.find(release.workbook).exercises:
        assert today.exercise(exercise.id).is_untouched(exercise.scaffold()), exercise.id


def run_script(script, folder):
    os.chdir(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(script.parent)
        patch.setattr("sys.argv", [str(script)])
        runpy.run_path(str(script), run_name="__main__")


def test_its_incidents_play(release, capfd):
    scripts = sorted(release.workbook.glob("exercises/*/incident.py"))
    assert scripts
    for script in scripts:
        in_a_fork(run_script, script, release.workbook)
        assert capfd.readouterr().out, script


OPTIONS = """
import json, typer.main
from nanocore.cli.main import app

commands = typer.main.get_command(app).commands
print(json.dumps([
    [name, option] for name, command in commands.items() for each in command.params
    for option in each.opts + each.secondary_opts if option.startswith("-")
] + [[name, "--help"] for name in commands]))
"""


def test_its_commands_have_the_options_that_they_had(release, capsys):
    from nanocore.cli.course.check import run_check

    today = {
        name: ["--help", *(o for each in command.params for o in each.opts + each.secondary_opts)]
        for name, command in get_command(app).commands.items()
    }
    with pytest.raises(SystemExit):
        run_check(["--help"])  # This one does without typer.
    today["check"] = capsys.readouterr().out.split()
    then = json.loads(release.python("-c", OPTIONS))
    assert len(then) > 30 and [pair for pair in then if pair[1] not in today[pair[0]]] == []


CHAT = """
import asyncio, json, pathlib, sys
from nanocore.providers.fake import Reply
from tests.channels.parts import CALL, Held, attach, dial, gateway, make_agent, read_until, say

async def chat(workspace):
    tool, frames = Held(), []
    tool.release.set()
    script = [CALL, Reply(deltas=["Fou", "nd."], reasoning="Hm."), Reply(error="No.", status=401)]
    async with gateway(make_agent(workspace, script, tool)) as port, dial(port) as socket:
        for sent, last in [
            (attach(), "attached"), (say("Look."), "idle"), (say("Again."), "idle"),
            ("{", "error"), (attach(), "attached"),
        ]:
            await socket.send(sent)
            frames += await read_until(socket, last)
    return frames

if __name__ == "__main__":
    print(json.dumps(asyncio.run(chat(pathlib.Path(sys.argv[1])))))
"""


def kept(old, new):
    """Whether a frame has all that it had, of the same type. It may have more."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and kept(old[key], new[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(kept, old, new))
    return type(old) is type(new)


async def test_a_client_gets_the_frames_that_it_got(release, tmp_path):
    then = json.loads(release.python("-c", CHAT, tmp_path / "then"))
    exec(CHAT, names := {"__name__": "today"})
    now = await names["chat"](tmp_path / "now")
    assert [frame["type"] for frame in now] == [frame["type"] for frame in then]
    assert (
        len(then) > 12 and [pair for pair in zip(then, now, strict=True) if not kept(*pair)] == []
    )
