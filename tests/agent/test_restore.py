"""Whatever ends a turn early, what was stored survives and RESTORE closes the rest once."""

import errno

import pytest

from nanocore.agent.loop import AgentLoop
from nanocore.jsonl import append_lines
from nanocore.messages import to_dict
from nanocore.pairing import INTERRUPTED_RESULT
from nanocore.providers.fake import FakeProvider
from nanocore.session.checkpoint import INTERRUPTED_REPLY
from nanocore.session.manager import SessionManager
from nanocore.session.records import SessionError
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Do, Hold, Scenario, ScriptedTool, Send
from tests.agent.parts import Fixed, asks_for, called, result_of, stored, texts

TOOLS = [ScriptedTool(name, name.upper(), concurrency_safe=True) for name in "ab"]


def model(request):
    return asks_for("a", "b") if request.messages[-1].content == "Go." else "Done."


@pytest.mark.parametrize("ending", [Crash(), Send("/stop")], ids=["crash", "stop"])
@pytest.mark.parametrize(
    ("point", "kept"),
    [
        ("state:BUILD", []),
        ("model:1", ["Go.", INTERRUPTED_REPLY]),
        ("tool:a", ["Go.", "", INTERRUPTED_RESULT, "B"]),
        ("model:2", ["Go.", "", "A", "B"]),
        ("state:SAVE", ["Go.", "", "A", "B", "Done."]),
        ("state:RESPOND", ["Go.", "", "A", "B", "Done."]),
    ],
)
def test_finished_work_is_kept_exactly_once(point, kept, ending):
    steps = [Hold(point), Send("Go."), ending, Crash(), Send("Next."), Crash(), Send("Last.")]
    evidence = lab.run(Scenario(path="bus", tools=TOOLS, model=model, steps=steps))
    assert stored(evidence) == [*kept, "Next.", "Done.", "Last.", "Done."]
    assert evidence.disk.checkpoint() == []


@pytest.mark.parametrize(
    ("metadata", "closed_with"),
    [
        ({"pending_user_turn": True}, [INTERRUPTED_REPLY]),
        (
            {
                "runtime_checkpoint": {
                    "assistant_message": to_dict(called("a", "b")),
                    "completed_tool_results": [to_dict(result_of("a"))],
                }
            },
            ["", "done", INTERRUPTED_RESULT],
        ),
        ({"runtime_checkpoint": "nonsense"}, [INTERRUPTED_REPLY]),
    ],
)
def test_a_turn_that_nanobot_left_unfinished_is_closed_once(metadata, closed_with):
    lines = [{"_type": "metadata", "metadata": metadata}, {"role": "user", "content": "Q"}]
    steps = [Send("One."), Crash(), Send("Two.")]
    evidence = lab.run(Scenario(sessions={"cli:direct": lines}, model=["1", "2"], steps=steps))
    assert stored(evidence) == ["Q", *closed_with, "One.", "1", "Two.", "2"]


class FillingDisk:
    """Takes `room` more bytes of sessions and checkpoints, and then fails as a full disk does."""

    def __init__(self, monkeypatch):
        self.room = 10**9
        monkeypatch.setattr("nanocore.session.records.append_lines", self.append_lines)

    def append_lines(self, path, lines):
        fits, self.room = lines[: self.room], max(self.room - len(lines), 0)
        written = append_lines(path, fits)
        if fits != lines:
            raise OSError(errno.ENOSPC, "No space left on device")
        return written


@pytest.mark.parametrize("restart", [False, True])
def test_a_disk_that_fills_up_in_save_gives_a_clear_error_and_loses_nothing(monkeypatch, restart):
    disk = FillingDisk(monkeypatch)
    for room in range(0, 500, 41):
        steps = [Send("Hi."), Hold("state:SAVE"), Send("Go.")]
        steps += [Do(lambda _, n=room: setattr(disk, "room", n)), lab.Release("state:SAVE")]
        steps += [Do(lambda _: setattr(disk, "room", 10**9)), *[Crash()] * restart, Send("Next.")]
        evidence = lab.run(Scenario(path="bus", tools=TOOLS, model=model, steps=steps))
        [apology] = evidence.turns[1].replies
        assert apology.endswith("No space left on device. What was stored before is intact.")
        history = ["Hi.", "Done.", "Go.", "", "A", "B", "Done.", "Next."]
        assert texts(evidence.turns[2].requests[0]) == history
        assert stored(evidence) == [*history, "Done."]


async def test_a_disk_that_fills_up_anywhere_keeps_the_earlier_history(tmp_path, monkeypatch):
    disk = FillingDisk(monkeypatch)
    for room in range(0, 1000, 37):
        provider = FakeProvider(model)
        agent = AgentLoop(provider, tmp_path / str(room), tools=[Fixed("a"), Fixed("b")])
        await agent.process_direct("Hi.")
        disk.room = room
        with pytest.raises(SessionError, match="No space left on device"):
            await agent.process_direct("Go.")
        disk.room = 10**9
        assert (await agent.process_direct("Next.")).content == "Done."
        seen = texts(provider.requests[-1])
        assert seen[:2] == ["Hi.", "Done."]
        assert seen.count("Go.") <= 1


def test_a_full_disk_does_not_turn_a_stop_into_a_failure(monkeypatch):
    disk = FillingDisk(monkeypatch)
    steps = [Hold("model:2"), Send("Go."), Do(lambda _: setattr(disk, "room", 0)), Send("/stop")]
    steps += [Do(lambda _: setattr(disk, "room", 10**9)), Send("Next.")]
    evidence = lab.run(Scenario(path="bus", tools=TOOLS, model=model, steps=steps))
    assert evidence.turns[0].replies == []
    assert stored(evidence) == ["Go.", "", "A", "B", "Next.", "Done."]


def test_a_write_that_failed_halfway_doubles_nothing(tmp_path, monkeypatch):
    disk, sessions = FillingDisk(monkeypatch), SessionManager(tmp_path)
    sessions.save(session := sessions.get_or_create("a"), [result_of("first")])
    disk.room = 130
    with pytest.raises(SessionError):
        sessions.save_metadata(session, {"goal": "x" * 200})
    disk.room = 10**9
    sessions.save(session, [result_of("second")])
    afresh = SessionManager(tmp_path).get_or_create("a")
    assert sessions.get_or_create("a").records == afresh.records
