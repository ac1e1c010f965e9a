"""`nanocore serve RECORD` answers the recorded requests, and no others."""

import json
import re

import httpx
import pytest

from nanocore import Reply, ToolCall
from nanocore.audit.formats.exchange import respond
from nanocore.audit.formats.paths import formats
from nanocore.audit.served.replay import Replay
from nanocore.providers import failures
from nanocore.record import Recorder
from nanocore.record.file import save
from nanocore.tools.base import ToolError
from tests.audit.formats.wire import (
    CALL,
    CHAT,
    HI,
    PATHS,
    Provider,
    body,
    call,
    reply_in,
    result,
    tool,
)
from tests.audit.test_serve import command


def asking(text, path=CHAT, **fields):
    return body(path, HI | {"content": text}, **fields)


async def recorded(script, *bodies, path=CHAT):
    provider = Provider(script)
    for one in bodies:
        await provider.post(path, one)
    return provider.recorder.record


def replaying(record, *ignore, path=CHAT):
    replay = Replay(record, Recorder(lambda: 0), [*map(re.compile, ignore)])

    async def post(data):
        answer = await respond(formats()[path], json.dumps(data).encode(), replay)
        if answer.status == 200:
            return reply_in(path, answer).content
        return f"{answer.status} {json.loads(answer.body)['error']['message']}"

    return post


@pytest.mark.parametrize("path", PATHS)
async def test_each_request_gets_its_own_outcomes_once_in_any_order(path):
    a, b = asking("a?", path), asking("b?", path, stream=True)
    busy = Reply(error=str(failures.refusal("Busy.", 429)), status=429)  # As --upstream has it.
    record = await recorded([busy, "A.", "B."], a, a, b, path=path)
    post = replaying(record, path=path)
    assert [await post(b), await post(a), await post(a)] == ["B.", "429 Busy.", "A."]
    assert "replayed already" in await post(a)
    assert "ends after 3" in await post(asking("c?", path))


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (
            asking("Refund 12.", tools=[tool(CHAT)]),
            "messages[0]: 'user: Refund 12.', not 'user: Refund 11.'",
        ),
        (body(CHAT, HI | {"content": "Refund 11."}, HI, tools=[tool(CHAT)]), "Hi.', not nothing"),
        (asking("Refund 11.", tools=[tool(CHAT, "pay")]), "at a tool: 'tool pay:"),
        (asking("Refund 11.", tools=[tool(CHAT)], model="n"), 'model: "n"'),
        (asking("Refund 11.", tools=[tool(CHAT)], temperature=1), "temperature: 1"),
    ],
)
async def test_a_changed_request_is_refused_with_its_first_difference(changed, words):
    same = asking("Refund 11.", tools=[tool(CHAT)])
    post = replaying(await recorded(["Done."], same))
    assert (refusal := await post(changed)).startswith("400 This differs from request 1")
    assert words in refusal
    assert await post(same) == "Done."


async def test_ids_and_times_may_differ_and_what_the_user_names():
    def turn(id, text, **fields):
        return body(CHAT, HI | {"content": text}, *call(CHAT, id), result(CHAT, id), **fields)

    then = "Monday 2026-01-05T09:30:00Z, 5 January 2026, 9:30 AM, run " + "0a" * 16
    now = "Friday 2027-03-12T17:01:59.5+01:00, 12 March 2027, 5:01 PM, run " + "b1" * 16
    record = await recorded(["Done."], turn("a", f"{then} in /tmp/x"))
    assert await replaying(record)(turn("b", f"{now} in /tmp/x", user="u2")) == "Done."
    moved = turn("b", f"{now} in /tmp/y", seed=2)
    assert "/tmp/y" in await replaying(record)(moved)
    assert await replaying(record, r"/tmp/\w+", "^seed: .*")(moved) == "Done."


async def test_what_a_lenient_provider_answered_is_replayed_as_it_was():
    dotted = asking("a?", tools=[tool(CHAT, "shop.pay")], tool_choice="required")
    request, _ = (await recorded([], dotted)).moments
    record = await recorded(["A."], asking("a?"))
    record = type(record)((request, record.moments[1]))
    assert await replaying(record)(dotted) == "A."


async def test_a_tools_results_come_from_the_requests_each_once():
    first, second = ([*call(CHAT, id), result(CHAT, id, f"Paid {id}.")] for id in "ab")
    asked = [[HI], [HI, *first], [HI, *first], [HI, *first, *second, HI]]
    bodies = [body(CHAT, *messages, tools=[tool(CHAT)]) for messages in asked]
    replay = Replay(await recorded(lambda _: "A.", *bodies), Recorder(lambda: 0))
    [(name, served)] = replay.tools(re.compile("w(.*)|other")).items()
    with pytest.raises(ToolError, match="no further run"):
        await served.execute(city="Oslo")
    assert (name, await served.execute(), await served.execute()) == (
        "eather",
        "Paid a.",
        "Paid b.",
    )
    with pytest.raises(ToolError, match="no further run"):
        await served.execute()


async def test_the_command_replays_replies_and_tools(tmp_path, serve_model):
    asked = [body(CHAT, tools=[tool(CHAT)])]
    asked += [asked[0] | {"messages": [HI, *call(CHAT, "c1"), result(CHAT, "c1")]}]
    script = [Reply(tool_calls=[ToolCall("c1", CALL.name, {})]), "It snows."]
    save(await recorded(script, *asked), file := tmp_path / "run.jsonl")
    run = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": CALL.name}}
    with command(file) as url, httpx.Client(base_url=url, verify=False) as client:
        assert "c1" in client.post(CHAT, json=asked[0]).text
        assert "Snow." in client.post("/mcp", json=run, headers={"accept": "application/json"}).text
        assert "It snows." in client.post(CHAT, json=asked[1]).text
    assert "c1" in httpx.post(serve_model(file).url + CHAT, json=asked[0], verify=False).text
