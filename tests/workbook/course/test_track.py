"""The build track's checks. This is a quick part of `nanocore verify`, which CI runs in full."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from nanocore.audit import RULES
from nanocore.audit.drivers.simulated import SimulatedDriver
from nanocore.record import Crashed, Sent
from nanocore.workbook.course.authoring.wrong import read_wrong
from nanocore.workbook.course.checking.job import Job, Limits
from nanocore.workbook.course.checking.process import run, run_all
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.grading.classroom import Classroom

BOOK = Workbook.find(Path(__file__).parent)
STAGES = BOOK.stages(BOOK.exercise("31"))


def solution(number):
    return BOOK.solution(BOOK.exercise(number)).read_text("utf-8")


def checked(number, source, **options):
    return run(Job(BOOK.exercise(number), source.encode(), **options))


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.number)
def test_the_solution_passes_and_the_first_wrong_answers_do_not(stage):
    path = BOOK.solution(stage)
    wrong = [Job(stage, each.source, only=each.fails) for each in read_wrong(path)[:2]]
    right, *rejected = run_all([Job(stage, path.read_bytes()), *wrong])
    assert right.first_failed is None
    assert [(each.ending, each.points) for each in rejected] == [("finished", 0)] * 2


@pytest.mark.parametrize("line", ["process = await asyncio.create_sub", "output = bytearray()"])
def test_a_right_answer_keeps_its_mark_when_a_busy_computer_holds_up_its_event_loop(line):
    hold_up = "asyncio.get_running_loop().call_soon(__import__('threading').Event().wait, 0.4)"
    assert solution("38").count(line) == 1
    source = solution("38").replace(line, f"{hold_up}\n    {line}")
    assert checked("38", source, only="test_a_command_has_limits").first_failed is None


def test_a_wrong_path_is_named_beside_the_right_one():
    source = solution("31").replace('"chat/completions"', '"completions"')
    message = checked("31", source, only="test_it_answers").first_failed.failure.message
    assert "POST /v1/completions" in message and "chat/completions" in message


def test_stages_come_in_the_order_of_their_numbers():
    assert [stage.number for stage in STAGES] == [*map(str, range(31, 41))]


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ("import httpx, nanocore.agent.loop", True),
        ("if True: from nanocore import Reply", True),
        ("__import__('importlib').import_module('nanocore')", True),
        ('"""I took nothing\nfrom nanocore at all."""', False),
    ],
)
def test_only_a_real_import_of_nanocore_is_refused(line, is_refused):
    failed = checked("31", f"{line}\n{solution('31')}", only="test_it_answers").first_failed
    assert bool(failed) == is_refused
    assert not failed or ("nothing of nanocore" in failed.failure.message, failed.failure.line) == (
        True,
        1,
    )


def test_earlier_stages_are_not_said_to_fail_before_a_stage_is_begun():
    (check,) = checked("32", solution("31"), only="test_earlier_stages_still_hold").checks
    assert check.is_unwritten


def test_a_lock_that_blocks_in_a_thread_is_explained():
    pytest.importorskip("fcntl")
    locking = """
async def locked(path):
    file = path.open("w")
    await asyncio.to_thread(__import__("fcntl").flock, file, 2)
    return file
"""
    source = solution("35").replace("async with AsyncFileLock(", "with await locked(") + locking
    result = checked("35", source, limits=Limits(idle_seconds=0.5))
    assert result.ending == "limit"
    assert "asyncio.to_thread" in result.first_failed.failure.why


def test_a_random_failure_arrives_shrunk():
    result = checked("40", solution("39"), only="test_each_fault_is_survived")
    lead, step, _ = result.first_failed.failure.situation.splitlines()
    assert "8 messages" in lead and "half a surrogate pair" in step


def test_commands_can_be_checked_in_class_grading(tmp_path):
    files = {"ada/exercises/my_agent.py": solution("38")}
    grade = Classroom(tmp_path, BOOK).grade(files, only=["38"])["ada"]
    assert grade.total == 17


@pytest.mark.parametrize("number", ["38", "39"])
def test_the_code_to_paste_is_that_of_the_solution(number):
    text = (BOOK.exercise(number).folder / "README.md").read_text("utf-8").partition("## Use it")[2]
    blocks = re.findall(r"```python\n(.*?)```", text, re.S)
    assert blocks and [block for block in blocks if block not in solution(number)] == []


def test_a_kill_runs_no_finally_and_loses_what_was_not_flushed(tmp_path):
    class Agent(SimpleNamespace):
        async def reply(self, session, text):
            (self.workspace / "flushed").write_text(text)
            with (self.workspace / "buffered").open("w") as file:
                file.write(text)
                try:
                    body = {"model": self.model, "messages": [{"role": "user", "content": text}]}
                    return (await self.http.post("chat/completions", json=body)).text
                finally:
                    (self.workspace / "finally").touch()

    case = RULES["kill_keeps_question"].case()
    record = SimulatedDriver(case, lambda: SimpleNamespace(Agent=Agent), tmp_path).run()
    files = record.of(Crashed)[0].disk.files
    assert {name: bool(content) for name, content in files.items()} == {
        "flushed": True,
        "buffered": False,
    }
    assert [(reply.turn, reply.failed) for reply in record.of(Sent)] == [(2, False)]
