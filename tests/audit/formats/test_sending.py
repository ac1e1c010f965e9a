"""A reply on its way: quirks lose nothing, and a break or a stall never looks whole."""

import re

import pytest

from nanocore import Reply, ToolCall
from nanocore.audit.staging.model import QUIRKS, WireReply
from nanocore.record import Failure, Request, Response
from tests.audit.formats.wire import (
    CALL,
    CHAT,
    HI,
    MESSAGES,
    PATHS,
    RESPONSES,
    Provider,
    body,
    events,
    reply_in,
)

CALLS = (CALL, ToolCall("c2", "weather", {"city": "Tromsø"}))
PIECES = ["Snow ", "☃\u2028", "falls."]
OVERFLOW = Reply(error="Too long.", status=400, code="context_length_exceeded")

each_path = pytest.mark.parametrize("path", PATHS)
each_way = pytest.mark.parametrize("stream", [False, True])


async def sent(path, stream=True, **how):
    provider = Provider([WireReply(deltas=PIECES, tool_calls=CALLS, **how)])
    return provider, await provider.post(path, body(path, stream=stream))


@each_path
@each_way
async def test_no_quirk_changes_the_reply(path, stream):
    for quirks in (QUIRKS, *({one} for one in QUIRKS)):
        _, answer = await sent(path, stream, reasoning="Hm.", quirks=quirks)
        reply = reply_in(path, answer)
        assert (reply.content, reply.tool_calls) == ("".join(PIECES), CALLS)
        assert (reply.reasoning_content, reply.finish_reason) == ("Hm.", "tool_calls")


@pytest.mark.parametrize(
    ("path", "quirk", "sign"),
    [
        (CHAT, "interleaved", rb'(?s)"index": 1, "id".*\[\{"index": 0, "function"'),
        (RESPONSES, "interleaved", rb'(?s)"output_index": 2.*"output_index": 1'),
        (CHAT, "null_content", rb'"content": null'),
        (CHAT, "usage_chunk", rb'^[^\n]*"choices": \[\](?s:.*)"choices": \[\]'),
        (CHAT, "late_chunk", rb'(?s)"finish_reason": "tool_calls".*"finish_reason": null'),
        (CHAT, "comments", rb"\n: "),
        (RESPONSES, "comments", rb"\n: "),
        (MESSAGES, "comments", rb"event: ping"),
        (MESSAGES, "blocks", rb'"index": 1, "content_block": \{"type": "text"'),
        *((path, "split", rb"\xe2\|\x98") for path in PATHS),
    ],
)
async def test_a_quirk_is_on_the_wire_only_when_asked_for(path, quirk, sign):
    for quirks in {quirk}, set():
        _, answer = await sent(path, quirks=quirks)
        assert bool(re.search(sign, b"|".join(answer.chunks).replace(b"\n|", b"\n"))) == bool(
            quirks
        )


@each_path
@each_way
async def test_a_break_is_a_failure_with_just_the_text_that_arrived(path, stream):
    shown = set()
    for step in range(21):
        provider, answer = await sent(path, stream, break_at=step / 20, quirks={"split"})
        [failure] = provider.of(Failure)
        assert answer.breaks
        assert (failure.status, bool(failure.error), provider.of(Response)) == (None, True, [])
        assert not re.search(rb'_reason": "|response\.completed|arguments\.done', answer.body)
        arrived = str(events(answer))
        assert failure.shown == "".join(p for p in PIECES if repr(p)[1:-1] in arrived)
        shown.add(failure.shown)
    assert len(shown) == (4 if stream else 1)


@each_path
@each_way
async def test_a_stall_is_recorded_once_when_the_client_leaves(path, stream):
    provider, answer = await sent(path, stream, stalls=True)
    assert (answer.stalls, bool(answer.body), len(provider.recorder.moments)) == (True, True, 1)
    answer.left()
    answer.left()
    assert [failure.error for failure in provider.of(Failure)] == [None]


async def test_a_broken_reply_is_no_part_of_a_conversation():
    provider = Provider([WireReply("Hello.", break_at=1), "Hello."])
    for _ in range(2):
        await provider.post(RESPONSES, body(RESPONSES, conversation="c", stream=True))
    assert len(provider.of(Request)[-1].messages) == 1


@each_path
@each_way
async def test_an_overflow_has_its_providers_shape(path, stream):
    provider = Provider([OVERFLOW])
    answer = await provider.post(path, body(path, stream=stream))
    if path == RESPONSES and stream:
        assert [event["type"] for event in events(answer)][-2:] == ["error", "response.failed"]
    assert answer.status == (200 if path == RESPONSES and stream else 400)
    assert (b"prompt is too long" if path == MESSAGES else b"context_length") in answer.body
    assert [(f.code, f.invalid) for f in provider.of(Failure)] == [(OVERFLOW.code, False)]


async def test_truncation_drops_the_oldest_turns_and_the_record_keeps_them():
    def model(request):
        return OVERFLOW if len(request.messages) > 4 else request.messages[1].content

    turns = [{"role": role, "content": str(n)} for n in range(3) for role in ("user", "assistant")]
    asked = body(RESPONSES, *turns, HI, truncation="auto", instructions="Be brief.")
    provider = Provider(model)
    assert reply_in(RESPONSES, await provider.post(RESPONSES, asked)).content == "2"
    assert (len(provider.of(Request)[0].messages), provider.of(Failure)) == (8, [])
    assert (await Provider([OVERFLOW, "Hello."]).post(RESPONSES, asked)).status == 200
    assert (await Provider(lambda _: OVERFLOW).post(RESPONSES, asked)).status == 400
