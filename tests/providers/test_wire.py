"""Real captures, and the ways in which servers differ from them."""

import asyncio
import json
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore.messages import ToolCall
from nanocore.providers.base import LLMResponse, ProviderError, Usage
from nanocore.providers.fragments import Fragment, merge_fragments
from nanocore.providers.sse import EventSplitter
from tests.providers.wire_server import QUESTION, client, stream, streamed

DATA = Path(__file__).parent / "data"
PARIS = "The capital of France is Paris."


def weather(id, arguments):
    return (ToolCall(id, "get_weather", arguments),)


CITY = {"city": "Paris"}
ANSWERS = {
    "01_plain.body.json": (PARIS, (), "stop"),
    "02_stream.body.sse": (PARIS, (), "stop"),
    "03_stream_usage.body.sse": (PARIS, (), "stop"),
    "04_tool_plain.body.json": (
        "",
        weather("sbUbo7gNXSoG3luiKBhVllW4gS2YQXMb", CITY),
        "tool_calls",
    ),
    "05_tool_stream.body.sse": (
        "",
        weather("AB24c5ahvx22EWuNu7ihqoejZQJfALJv", CITY),
        "tool_calls",
    ),
    "06_tool_result.body.json": ("It is sunny and 21 C in Paris.", (), "stop"),
    "10_length.body.json": ("The capital of", (), "length"),
    "11_orphan_tool.body.json": (PARIS, (), "stop"),
    "15_tool_cut_by_length.body.json": (
        "",
        weather("Uc8yO5KV3K8jkWizSRvdvT6tkeuY3w7l", '{"city": "Paris'),
        "length",
    ),
}
REFUSALS = {
    "07_400_no_messages.body.json": (400, "'messages' is required"),
    "08_401.body.json": (401, "Invalid API Key.*Check apiKey"),
    "09_400_context.body.json": (400, "exceeds the available context.*contextWindowTokens"),
    "12_bad_json.body.json": (500, "parse error.*Try again"),
}
STREAMS = [path.read_bytes() for path in sorted(DATA.glob("*.sse"))]
AWKWARD = (
    '\ufeffdata: {"choices": [{"delta": {"content": "é\u2028😀\x85"}}]}\r\n\r\n'
    ": keep-alive\n\n:\n\nevent: message\nid: 4\n"
    'data:{"choices":\r\ndata: [{"delta": {"content": "!"}, "finish_reason": "stop"}]}\r\r'
).encode()


async def replay(name, status=200):
    body = (DATA / name).read_bytes()
    if name.endswith(".sse"):
        return (await streamed(client(stream(body))))[0]
    return await client(httpx.Response(status, content=body)).chat(QUESTION)


def test_no_capture_is_left_out():
    assert {path.name for path in DATA.glob("*.body.*")} == {*ANSWERS, *REFUSALS}


@pytest.mark.parametrize("name", ANSWERS)
async def test_a_captured_answer_is_read(name):
    response = await replay(name)
    assert (response.content, response.tool_calls, response.finish_reason) == ANSWERS[name]


@pytest.mark.parametrize("name", REFUSALS)
async def test_a_captured_refusal_says_what_to_do(name):
    status, words = REFUSALS[name]
    with pytest.raises(ProviderError, match=words) as caught:
        await replay(name, status)
    assert caught.value.status == status


async def test_captured_usage_is_read():
    assert (await replay("02_stream.body.sse")).usage == Usage()
    assert (await replay("03_stream_usage.body.sse")).usage == Usage(21, 8, 20)
    assert (await replay("04_tool_plain.body.json")).usage == Usage(294, 31, 1)


async def test_only_cr_and_lf_end_a_line():
    response, _ = await streamed(client(stream(AWKWARD)))
    assert response == LLMResponse("é\u2028😀\x85!")


@pytest.mark.parametrize("body", [*STREAMS, AWKWARD], ids=["02", "03", "05", "awkward"])
def test_a_split_at_every_single_byte_gives_the_same_events(body):
    whole = EventSplitter().feed(body)
    for cut in range(len(body)):
        splitter = EventSplitter()
        assert splitter.feed(body[:cut]) + splitter.feed(body[cut:]) == whole


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([*STREAMS, AWKWARD]), st.lists(st.integers(0, 4000), max_size=40))
def test_splitting_a_stream_anywhere_changes_nothing(body, cuts):
    places = [0, *sorted(cut % len(body) for cut in cuts), len(body)]
    pieces = [body[start:end] for start, end in pairwise(places)]
    split, whole = client(stream(*pieces)), client(stream(body))
    assert asyncio.run(streamed(split)) == asyncio.run(streamed(whole))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    calls=st.lists(st.tuples(st.sampled_from("fg"), st.text('a}{"', max_size=4)), max_size=4),
    size=st.integers(1, 20),
    numbered=st.booleans(),
    ids=st.sampled_from(["abcd", "aaaa", [""] * 4]),
    repeats=st.booleans(),
)
def test_calls_are_the_same_however_they_are_numbered(calls, size, numbered, ids, repeats):
    fragments, expected = [], []
    for number, (name, value) in enumerate(calls):
        text = json.dumps({"x": value})
        for start in range(0, len(text), size):
            head = (ids[number], name) if repeats or start == 0 else ("", "")
            fragments.append(Fragment(number * numbered, *head, text[start : start + size]))
        expected.append(ToolCall(ids[number], name, {"x": value}))
    assert merge_fragments(fragments) == expected


@pytest.mark.parametrize(("first", "second"), [((0, ""), (1, "")), ((0, "a"), (0, "b"))])
def test_calls_may_be_interleaved(first, second):
    fragments = [
        Fragment(first[0], "a", "f", '{"x":'),
        Fragment(second[0], "b", "f", '{"x":'),
        Fragment(*first, arguments="1}"),
        Fragment(*second, arguments="2}"),
    ]
    assert merge_fragments(fragments) == [
        ToolCall("a", "f", {"x": 1}),
        ToolCall("b", "f", {"x": 2}),
    ]
