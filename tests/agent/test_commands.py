"""Commands and goals."""

import pytest

from nanocore.agent.commands import COMMANDS, Command, parse_command
from nanocore.agent.in_flight import GIVEN_BACK
from nanocore.messages import ToolCall
from nanocore.pairing import INTERRUPTED_RESULT
from nanocore.providers.base import Usage
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Hold, Release, Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import asks_for, events, logged, stored, texts

TOOLS = [ScriptedTool("a", "done"), "long_task", "complete_goal"]
SET_GOAL = Reply(tool_calls=[ToolCall("g", "long_task", {"goal": "Tidy"})])


def run(model, *steps, **options):
    return lab.run(Scenario(path="bus", tools=TOOLS, model=model, steps=steps, **options))


def test_only_a_whole_known_command_is_a_command():
    assert parse_command(" /HELP\n") == Command("/help")
    assert parse_command("/model Big") == Command("/model", "Big")
    assert [parse_command(text) for text in ("/etc/hosts", "/new idea", "help", "")] == [None] * 4


def test_a_command_takes_the_shortcut_and_is_stored_but_never_replayed():
    evidence = run(["Hi."], Send("/help"), Send("Hello."))
    command, later = evidence.turns
    assert command.states == ["RESTORE", "COMPACT", "COMMAND"]
    assert all(name in command.replies[0] for name in COMMANDS)
    assert stored(evidence) == ["/help", command.replies[0], "Hello.", "Hi."]
    assert texts(later.requests[0]) == ["Hello."]


def test_new_archives_the_file_and_asks_the_model_nothing():
    evidence = run(["1", "2"], Send("One."), Send("/new"), Send("Two."))
    [archive] = [path for path in evidence.disk.files if "archive" in path]
    assert [r["content"] for r in evidence.disk.records(archive)[1:]] == ["One.", "1"]
    assert [texts(r) for turn in evidence.turns for r in turn.requests] == [["One."], ["Two."]]


def test_new_during_a_turn_stops_it_and_archives_what_it_had():
    evidence = run([asks_for("a")], Hold("tool:a"), Send("One."), Send("/new"))
    [archive] = [path for path in evidence.disk.files if "archive" in path]
    assert (len(evidence.disk.records(archive)), stored(evidence)) == (4, [])
    [entry] = logged(evidence, "nanocore.session.archived")
    assert entry.scope("nanocore.session.key") == "cli:direct"


def test_new_does_not_stall_the_bus_behind_a_direct_turn():
    held = [Hold("model:1"), Send("One.", path="direct"), Send("Two."), Send("/new")]
    evidence = run(["1", "Hi."], *held, Send("Hello.", "lab:other"))
    busy = "This conversation is in use elsewhere. Try again."
    assert evidence.outside.replies == [GIVEN_BACK + "Two.", busy]
    assert stored(evidence, "lab:other") == ["Hello.", "Hi."]


def test_status_is_answered_during_a_turn_and_forgets_no_usage():
    held = [Hold("state:BUILD"), Send("One."), Send("/status"), Release("state:BUILD")]
    evidence = run([Reply("1", usage=Usage(10, 2, 3))], *held, Send("/status"))
    during, after = evidence.outside.replies
    assert "Last turn" not in during
    assert after.endswith("Last turn: 12 tokens (12 reported, 0 estimated, 3 cached)")


def test_a_run_keeps_the_model_it_began_with():
    held = [Hold("tool:a"), Send("One."), Send("/model big"), Release("tool:a")]
    evidence = run([asks_for("a"), "1", "2"], *held, Send("Two."))
    models = [request.model for turn in evidence.turns for request in turn.requests]
    assert models == ["model-a", "model-a", "big"]
    assert events(evidence.outside) == ["RuntimeModelChanged"]


def test_stop_cancels_its_own_session_only():
    steps = [Hold("tool:a"), Send("A.", "lab:a"), Send("B.", "lab:b"), Send("/stop", "lab:a")]
    evidence = run([asks_for("a"), asks_for("a"), "Hi."], *steps, Release("tool:a"))
    assert [turn.outcome for turn in evidence.turns] == ["cancelled", "finished"]
    assert stored(evidence, "lab:a") == ["A.", "", INTERRUPTED_RESULT]
    assert evidence.outside.replies == ["Stopped."]


@pytest.mark.parametrize("path", ["direct", "bus"])
def test_stop_with_nothing_running_says_so(path):
    evidence = run([], Send("/stop", path=path))
    replies = [reply for part in (evidence.outside, *evidence.turns) for reply in part.replies]
    assert replies == ["There is no running turn to stop."]


def test_a_goal_keeps_the_turn_going_until_it_is_complete():
    [turn] = run([SET_GOAL, "Begun.", asks_for("complete_goal"), "Done."], Send("Go.")).turns
    assert "Your goal is still open: Tidy" in texts(turn.requests[2])[-1]
    assert events(turn)[2:4] == ["GoalStateChanged active", "GoalStateChanged completed"]
    assert turn.replies == ["Done."]


def test_a_goal_outlives_a_crash_and_belongs_to_one_session():
    steps = [Hold("model:2"), Send("Go."), Crash(), Send("/status"), Send("/status", "lab:b")]
    ours, theirs = run([SET_GOAL, "Lost."], *steps).outside.replies
    assert ("Goal: Tidy" in ours, "Goal" in theirs) == (True, False)


def test_a_goal_that_is_never_completed_ends_at_the_limit():
    [turn] = run([SET_GOAL, "No.", "No.", "Gave up."], Send("Go."), max_iterations=3).turns
    assert (turn.ctx.stop_reason, turn.replies) == ("max_iterations", ["Gave up."])


def test_there_is_one_goal_at_a_time():
    model = [asks_for("complete_goal"), SET_GOAL, SET_GOAL, asks_for("complete_goal"), "Done."]
    assert stored(run(model, Send("Go.")))[2:-1:2] == [
        "Error: there is no active goal",
        "The goal is set.",
        "Error: a goal is already active; complete it first",
        "The goal is complete.",
    ]


def test_a_question_reaches_the_user_while_the_goal_stays_open():
    evidence = run([SET_GOAL, *["Which day?"] * 200], Send("Go."), Send("/status"))
    assert (len(evidence.turns[0].requests), evidence.turns[0].replies) == (4, ["Which day?"])
    assert "Goal: Tidy" in evidence.outside.replies[0]


def test_a_model_that_works_between_answers_is_reminded_each_time():
    model = [SET_GOAL, *["So far.", asks_for("a")] * 4, asks_for("complete_goal"), "Done."]
    assert run(model, Send("Go.")).turns[0].replies == ["Done."]
