import asyncio
import json
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore import log
from nanocore.log.scope import MAX_FIELD_DEPTH


def logged(**fields):
    with log.with_logger(view := log.ViewLogger()):
        log.log("app.event", **fields)
    return view.entries[0].fields


def placed(view):
    return [(entry.event, *entry.context) for entry in view.entries]


def test_scopes_nest_outermost_first_and_end_with_their_block_even_if_it_raises():
    with log.with_logger(view := log.ViewLogger()), log.with_context("a", 1):
        with pytest.raises(KeyError), log.with_context("b", 2):
            log.log("inner")
            raise KeyError
        log.log("outer")
    log.log("unheard")
    assert placed(view) == [("inner", "a=1", "b=2"), ("outer", "a=1")]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.permutations(range(4)))
def test_tasks_keep_their_own_scope_and_destination_in_whatever_order_they_run(order):
    views = [log.ViewLogger() for _ in order]

    async def chat(number, gate):
        with log.with_logger(views[number]), log.with_context("chat", number):
            await gate.wait()
            log.log("woke")

    async def main():
        gates = [asyncio.Event() for _ in order]
        tasks = [asyncio.create_task(chat(*pair)) for pair in enumerate(gates)]
        await asyncio.sleep(0)  # Every task is now inside its scope.
        for number in order:
            gates[number].set()
            await tasks[number]

    asyncio.run(main())
    assert [placed(view) for view in views] == [[("woke", f"chat={n}")] for n in range(4)]


async def test_a_task_or_thread_stays_in_the_scope_it_was_started_in():
    async def later():
        await asyncio.to_thread(log.log, "thread")
        log.log("task")

    with log.with_logger(view := log.ViewLogger()), log.with_context("turn", 1):
        task = asyncio.create_task(later())
    await task
    assert placed(view) == [("thread", "turn=1"), ("task", "turn=1")]


def test_the_innermost_scope_of_a_name_wins_and_its_value_may_hold_an_equals_sign():
    entry = log.Entry(0, "e", {}, ("a=1", "a=x=y"))
    assert (entry.scope("a"), entry.scope("b")) == ("x=y", None)


def test_info_warn_and_error_add_a_level_and_a_message():
    with log.with_logger(view := log.ViewLogger()):
        log.info("e", "fine", event=1)
        log.warn("e", "odd")
        log.error("e", "bad")
    assert [entry.fields for entry in view.entries] == [
        {"level": "info", "message": "fine", "event": 1},
        {"level": "warning", "message": "odd"},
        {"level": "error", "message": "bad"},
    ]


def test_only_an_error_with_no_destination_reaches_stderr(capsys):
    log.warn("e", "odd")
    log.error("e", "bad\x1b")
    with log.with_logger(log.discard):
        log.error("e", "unwanted")
    assert capsys.readouterr().err == "nanocore: bad\\x1b\n"


def test_fields_are_a_plain_copy():
    items = [1]
    fields = logged(items=items, again=items, odd={1: (PurePosixPath("a/b"), float("nan"))})
    items.append(2)
    assert fields == {"items": [1], "again": [1], "odd": {"1": ["a/b", "nan"]}}


def test_no_value_can_fail_or_hang_the_caller():
    class Shy:
        def __str__(self):
            raise RuntimeError

    loop, deep = [], []
    loop += [loop, loop]
    for _ in range(5000):
        deep = [deep]
    fields = logged(shy=Shy(), loop=loop, deep=deep)
    assert fields["shy"] == "[unprintable Shy]"
    assert fields["loop"] == ["[nested too deeply]"] * 2
    assert json.dumps(fields["deep"]).count("[") == MAX_FIELD_DEPTH
