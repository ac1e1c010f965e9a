import asyncio
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore.agent.loop import AgentLoop
from nanocore.log import ViewLogger
from nanocore.providers.fake import FakeProvider
from nanocore.providers.rules import answer_by_rules
from nanocore.workbook.logs import LogFile, select, totals, transcript
from tests.workbook.logs.samples import chat, entry

ENTRIES = [
    entry("app.tool", "nanocore.session.key=a", n=0),
    entry("app.tool.failed", "nanocore.session.key=a", "job=x=1", n=1),
    entry("app.toolbox", "nanocore.session.key=ab", "job=x=1", n=2),
    entry("db.failed", n=3),
]


@pytest.mark.parametrize(
    ("event", "scope", "kept"),
    [
        ((), (), [0, 1, 2, 3]),
        ("app.tool", (), [0, 1]),
        ("app.", (), [0, 1, 2]),
        ("*.failed", (), [1, 3]),
        (["db", "app.toolbox"], (), [2, 3]),
        ((), "session=a", [0, 1]),
        ((), "nanocore.session.key=ab", [2]),
        ((), "job", [1, 2]),
        ((), ["session=a", "job=x=1"], [1]),
        ("db", "session", []),
    ],
)
def test_select_wants_any_event_and_every_scope(event, scope, kept):
    assert [found.fields["n"] for found in select(ENTRIES, event, scope)] == kept


def test_totals_group_by_a_scope_or_else_a_field():
    assert totals(ENTRIES, "n", by="session") == {"a": {"n": 1}, "ab": {"n": 2}, None: {"n": 3}}
    costs = [entry("e", model="m", cost={"in": 0.5}), entry("e", model="m", n=2), entry("other")]
    assert totals(costs, "cost.in", "n", by="model") == {"m": {"cost.in": 0.5, "n": 2}}


def test_what_is_no_number_is_left_out_and_counted():
    values, left_out = [1.5, "2", True, float("nan"), 10**400, [1], None], Counter()
    assert totals([entry("e", n=n) for n in values], "n", left_out=left_out) == {None: {"n": 1.5}}
    assert left_out == {"n": 5}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["s=a", "s=b", "t=a"]), st.integers(-99, 99))))
def test_grouping_neither_loses_nor_doubles(pairs):
    groups = totals((entry("e", scope, n=n) for scope, n in pairs), "n", by="s")
    assert sum(sums["n"] for sums in groups.values()) == sum(n for _, n in pairs)


async def test_the_log_alone_gives_the_messages_and_tokens_of_sessions_that_overlap(tmp_path):
    class Together(FakeProvider):
        async def chat(self, request, on_delta=None):
            await both.wait()
            return await super().chat(request, on_delta)

    both, view = asyncio.Barrier(2), ViewLogger()
    agent = AgentLoop(Together(answer_by_rules), tmp_path, logger=view)
    await asyncio.gather(agent.process_direct("Read a.txt", "a"), agent.process_direct("List", "b"))
    said = list(transcript(view.entries))
    tokens = totals(select(view.entries, "nanocore.usage"), "total_tokens", by="session")
    assert [one.session for one in said[:2]] == ["a", "b"]
    for key in "ab":
        session = agent.sessions.get_or_create(key)
        assert [one.message for one in said if one.session == key] == session.messages
        assert tokens[key] == {"total_tokens": session.last_usage.total_tokens}


async def test_new_starts_another_conversation_in_its_own_session_only(tmp_path):
    path = await chat(tmp_path, ("a", "1"), ("b", "2"), ("a", "/new"), ("a", "3"), ("b", "4"))
    asked = [said for said in transcript(LogFile(path)) if said.message.role == "user"]
    assert [(said.session, said.conversation) for said in asked] == [
        ("a", 1),
        ("b", 1),
        ("a", 2),
        ("b", 1),
    ]
