"""A pass-through records what really happened, however odd the answer."""

import json

import httpx
import pytest

from nanocore import Reply
from nanocore.audit.formats.fields import MAX_BYTES
from nanocore.audit.served.server import keeping_keys_secret
from nanocore.audit.served.upstream import UpstreamApp
from nanocore.record import Recorder, Response
from nanocore.record.file import record_to
from tests.audit.formats.wire import (
    CHAT,
    HI,
    MESSAGES,
    PATHS,
    RESPONSES,
    Provider,
    body,
    call,
    result,
)

DEEP = '{"a":' * 600 + "1" + "}" * 600
DEEP_CALL = {"id": "c", "function": {"name": "f", "arguments": DEEP}}
FAILED = {"status": "failed", "error": {"code": "server_error", "message": "It fell over."}}
FILTERED = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}


def completion(ending="stop", **message):
    return json.dumps(
        {"choices": [{"message": {"content": "A"} | message, "finish_reason": ending}]}
    )


def message(ending):
    return json.dumps({"content": call(MESSAGES, "c")[0]["content"], "stop_reason": ending})


def event(**data):
    return f"data: {json.dumps(data)}\n\n"


async def relay(path, content, status=200, asked=None, recorder=None):
    recorder = recorder or Recorder(lambda: 0)
    app = UpstreamApp("http://127.0.0.1/v1", recorder)
    app._network = httpx.MockTransport(lambda _: httpx.Response(status, content=content))
    transport = httpx.ASGITransport(keeping_keys_secret(app))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        answer = await client.post(path, json=asked or body(path))
    assert (answer.status_code, answer.text) == (status, content)
    return recorder.moments[-1:] and recorder.moments[-1]


@pytest.mark.parametrize(
    ("path", "content", "words"),
    [
        (RESPONSES, event(type="response.failed", response=FAILED), "It fell over."),
        (RESPONSES, json.dumps(FAILED), "It fell over."),
        (RESPONSES, event(type="error", code="x", message="Too long."), "Too long."),
        (RESPONSES, event(type="response.created", response={}), "the stream stopped"),
        *((path, "<html>Sign in</html>", "no reply (<html>Sign in") for path in PATHS),
        (MESSAGES, '{"ok": true}', "no reply"),
        (MESSAGES, message("tool_use").replace("{}", DEEP), "nested more than 100"),
        (CHAT, completion("tool_calls", tool_calls=[DEEP_CALL]), "nested more than 100"),
    ],
    ids=lambda value: value[:30],
)
async def test_an_answer_that_is_no_reply_is_recorded_by_its_cause(path, content, words):
    assert words in (await relay(path, content)).error


async def test_an_answer_past_the_limit_is_passed_on_and_said_to_be_unread():
    failure = await relay(CHAT, " " * MAX_BYTES + completion())
    assert (failure.code, failure.status) == ("not_recorded", 200)


@pytest.mark.parametrize(
    ("path", "content", "ending"),
    [
        (MESSAGES, message("model_context_window_exceeded"), "length"),
        (MESSAGES, message("pause_turn"), "pause_turn"),
        (MESSAGES, message("refusal"), "content_filter"),
        (CHAT, completion("content_filter"), "content_filter"),
        (RESPONSES, json.dumps(FILTERED), "content_filter"),
    ],
)
async def test_a_reply_keeps_its_real_ending(path, content, ending):
    outcome = await relay(path, content)
    assert isinstance(outcome, Response)
    assert (outcome.reply.finish_reason, outcome.reply.wants_tools) == (ending, False)


async def test_a_request_is_invalid_if_the_provider_and_the_table_agree():
    orphan = body(CHAT, HI, result(CHAT, "c"))
    cases = [(400, orphan), (400, body(CHAT)), (500, orphan)]
    outcomes = [await relay(CHAT, "No.", *case) for case in cases]
    assert [failure.invalid for failure in outcomes] == [True, False, False]


async def test_a_key_in_the_query_is_blanked_when_an_error_quotes_it(tmp_path):
    quoted = "Bad key abc/0123456789 in /v1?key=abc%2F0123456789"
    recorder = record_to(file := tmp_path / "run.jsonl")
    await relay(f"{CHAT}?key=abc%2F0123456789", quoted, 401, body(CHAT), recorder)
    assert "Bad key [redacted] in /v1?key=[redacted]" in file.read_text("utf-8")


@pytest.mark.parametrize("path", PATHS)
async def test_a_cut_stream_is_recorded_with_the_text_that_came(path):
    asked = body(path, stream=True)
    cut = await Provider([Reply(deltas=["It ", "sn"], error="cut")]).post(path, asked)
    failure = await relay(path, cut.body.decode(), asked=asked)
    assert (failure.status, failure.shown) == (None, "It sn")
