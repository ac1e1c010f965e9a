"""The runtime's rules hold in any scenario. NANOCORE_SCENARIOS says how many to try."""

import os
import re
from collections import Counter
from itertools import count, cycle, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore.agent.compaction import INSTRUCTION
from nanocore.agent.hook import AgentHook
from nanocore.agent.in_flight import GIVEN_BACK
from nanocore.audit import judge
from nanocore.messages import ToolCall, from_dict
from nanocore.pairing import find_faults
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Fail, Hold, Release, Reply, Scenario, ScriptedTool, Send
from nanocore.workbook.lab.experiment import STATES
from tests.agent.parts import Fixed, events

KEYS = ["lab:a", "lab:b"]
POINTS = [f"state:{s}" for s in STATES] + ["tool:read", "tool:look", "tool:write"] * 2
POINTS += ["model:1", "model:2", "model:3", "model:5"]
CALLS = ["read", "look", "write", "broken", "missing", "forbidden", "long_task", "complete_goal"]

calls = st.lists(st.sampled_from(CALLS), min_size=1, max_size=4)
replies = calls | st.sampled_from(["text", "text", "empty", "cut", "busy", "refused", "long"])
points, keys = st.sampled_from(POINTS), st.sampled_from(KEYS[:1] * 3 + KEYS)
send = st.tuples(st.just("send"), keys, st.sampled_from(["bus", "bus", "direct"]))
during = st.one_of(
    send,
    st.tuples(st.sampled_from(["/stop", "/stop", "/new", "/status", "/help", "/model b"]), keys),
    st.just(("crash",)),
    st.tuples(st.sampled_from(["hold", "fail"]), points),
)
# Hold a point, send something, interfere, and let go.
episodes = st.tuples(points, send, st.lists(during, max_size=4))


class Numbered(Fixed):
    """Every result is different, so that a lost or doubled one can be seen."""

    def __init__(self, name, results, safe):
        super().__init__(name, safe=safe)
        self.results = results

    async def execute(self):
        self.results.append(f"<result {len(self.results)}>")
        return self.results[-1]


class BrokenGuard(AgentHook):
    async def refuse_tool_call(self, context, call):
        assert call.name != "forbidden"


def make_model(kinds):
    kinds, numbers = cycle(kinds), count()

    def model(request):
        kind, text = next(kinds), f"<answer {next(numbers)}>"
        if isinstance(kind, list):
            goal = {"long_task": {"goal": "Tidy"}}
            return Reply(tool_calls=[ToolCall("c", name, goal.get(name, {})) for name in kind])
        return {
            "text": Reply("A summary." if request.messages[0] == INSTRUCTION else text),
            "empty": Reply(),
            "cut": Reply(text, finish_reason="length"),
            "busy": Reply(error="busy", status=503),
            "refused": Reply(error="refused", status=400),
            "long": Reply(error="prompt is too long", status=400),
        }[kind]

    return model


def make_steps(plan):
    steps = []
    for point, first, rest in plan:
        held = set()
        for action in [("hold", point), first, *rest]:
            match action:
                case "send", key, path:
                    steps.append(Send(f"<message {len(steps)}>", key, path=path))
                case "hold", point:
                    steps.append(Hold(point))
                    held.add(point)
                case "fail", point:
                    steps.append(Fail(point))
                case ("crash",):
                    steps.append(Crash())
                    held.clear()
                case command, key:
                    steps.append(Send(command, key))
        steps += map(Release, sorted(held))
    # A new process forgets failures that were never reached, and restores each session.
    return [*steps, Crash(), *(Send("Last.", key) for key in KEYS)]


def marks(disk, folder):
    records = [r for path in disk.files if path.startswith(folder) for r in disk.records(path)]
    return Counter(mark for r in records for mark in re.findall(r"<.*?>", r.get("content", "")))


def check_what_the_model_sees(turns):
    """A turn starts from all that the last one was given, or from a summary of it."""
    asked = [request.messages for turn in turns for request in turn.requests]
    summarised = repr([messages for messages in asked if messages[0] == INSTRUCTION])
    for key in KEYS:
        built = [t.ctx for t in turns if t.ctx.session_key == key and t.ctx.initial_messages]
        for earlier, later in pairwise(built):
            if earlier.session is later.session:  # Not across /new.
                seen = re.findall(r"<.*?>", repr(earlier.initial_messages))
                assert all(mark in summarised + repr(later.initial_messages) for mark in seen)
                start = earlier.initial_messages[:-1]
                assert later.session.summary or later.initial_messages[: len(start)] == start


@settings(max_examples=int(os.environ.get("NANOCORE_SCENARIOS", "80")))
@given(
    st.lists(episodes, min_size=1, max_size=3),
    st.lists(replies, min_size=2, max_size=8),
    st.booleans(),
    st.sampled_from([30, 64_000]),
)
def test_requests_are_valid_nothing_is_lost_or_doubled_and_the_status_ends_idle(
    plan, kinds, streaming, budget
):
    results, steps = [], make_steps(plan)
    scenario = Scenario(
        path="bus",
        steps=steps,
        model=make_model(kinds),
        tools=[
            ScriptedTool("broken", error="no"),
            ScriptedTool("forbidden"),
            "long_task",
            "complete_goal",
        ],
        streaming=streaming,
        compact_after_tokens=budget,
        max_iterations=4,
    )
    tools = [Numbered(name, results, safe=name != "write") for name in CALLS[:3]]
    evidence = lab.run(scenario, tools=tools, hooks=[BrokenGuard()])
    turns, disk = evidence.turns, evidence.disk

    # This model reads no request, so it calls again blindly and refuses what it has just taken.
    assert [found for found in judge(evidence) if found.kind not in ("turn", "hopeless")] == []
    for turn in turns:
        assert [fault for r in turn.requests for fault in find_faults(r.messages)] == []
        assert turn.outcome == "crashed" or events(turn)[-1] == "TurnRunStatusChanged idle"
        assert "forbidden" not in [name for _, name, *_ in turn.tool_runs]
    errors = {entry.error for turn in turns for entry in turn.trace}
    assert errors <= {None, "CancelledError", "RuntimeError"}  # The last is the scripted failure.
    for path in disk.files:
        assert not path.startswith("checkpoints")
        messages = [from_dict(record) for record in disk.records(path) if "role" in record]
        assert find_faults(messages, stored=True) == []

    kept = marks(disk, "sessions")
    assert set(kept.values()) <= {1}
    owed = set(results)
    owed |= {turn.ctx.msg.content for turn in turns if "RUN" in turn.states}
    said = [reply for part in (*turns, evidence.outside) for reply in part.replies]
    given_back = {reply.removeprefix(GIVEN_BACK) for reply in said if GIVEN_BACK in reply}
    owed |= {mark for reply in said for mark in re.findall(r"<.*?>", reply)} - given_back
    owed |= {mark for crash in evidence.crashes for mark in marks(crash, "")}
    if len(evidence.crashes) == 1 and all(t.outcome in ("finished", "cancelled") for t in turns):
        owed |= {s.text for s in steps if isinstance(s, Send) and s.text[0] == "<"} - given_back
    assert owed - {"Last."} <= set(kept)
    assert given_back.isdisjoint(kept)
    check_what_the_model_sees(turns)

    for earlier, later in pairwise([*evidence.crashes, disk]):
        for path, data in earlier.files.items():
            if path.startswith("sessions"):  # Only appended to, though /new may have moved it.
                assert any(now.startswith(data) for now in later.files.values())
