"""The served fake, as the official SDKs and a plain HTTP client meet it."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Literal

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from nanocore import Reply, ToolCall
from nanocore.audit.formats import exchange
from nanocore.audit.formats.fields import MAX_BYTES
from nanocore.audit.formats.paths import formats
from nanocore.audit.formats.shapes import Shaping
from nanocore.audit.served.fake import serving
from nanocore.audit.staging.model import QUIRKS, WireReply
from nanocore.audit.staging.stage import Stage
from nanocore.providers.base import Usage
from nanocore.record import Failure, Recorder, Request, Response
from nanocore.record.file import load
from nanocore.workbook import lab

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CALL = ToolCall("call_1", "weather", {"city": "Oslo"})
TURN = [
    Reply("Let me see.", [CALL], reasoning="Hm.", usage=Usage(20, 5, 8)),
    Reply(deltas=["It ", "snows ☃."], usage=Usage(30, 3)),
]
HI = [{"role": "user", "content": "Hi."}]
BODIES = {
    "/chat/completions": {"model": "m", "messages": HI},
    "/responses": {"model": "m", "input": HI},
    "/messages": {"model": "m", "max_tokens": 9, "messages": HI},
}


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch, tmp_path):
    """Each client of an SDK would load them all, and no test here uses TLS."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))


def chat_turn(stream):
    client, messages = import_module("openai").OpenAI(max_retries=0), [*HI]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    while True:
        if stream:
            state = import_module("openai").lib.streaming.chat.ChatCompletionStreamState()
            options = {"stream": True, "stream_options": {"include_usage": True}}
            for chunk in client.chat.completions.create(
                model="m", messages=messages, tools=tools, **options
            ):
                state.handle_chunk(chunk)
            reply = state.get_final_completion()
        else:
            reply = client.chat.completions.create(model="m", messages=messages, tools=tools)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content, reply.usage.prompt_tokens
        [call] = message.tool_calls
        city = json.loads(call.function.arguments)["city"]
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": city}]


def responses_turn(stream, by_id=False):
    client, asked = import_module("openai").OpenAI(max_retries=0), {"input": [*HI]}
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    while True:
        if stream:
            with client.responses.stream(model="m", tools=tools, **asked) as events:
                reply = events.get_final_response()
        else:
            reply = client.responses.create(model="m", tools=tools, **asked)
        if (call := reply.output[-1]).type != "function_call":
            return reply.output_text, reply.usage.input_tokens
        city = json.loads(call.arguments)["city"]
        result = {"type": "function_call_output", "call_id": call.call_id, "output": city}
        if by_id:
            asked = {"input": [result], "previous_response_id": reply.id}
        else:
            asked["input"] += [*reply.output, result]


def responses_turn_by_id(stream):
    return responses_turn(stream, by_id=True)


def messages_turn(stream):
    client, messages = import_module("anthropic").Anthropic(max_retries=0), [*HI]
    asked = {"model": "m", "max_tokens": 99, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    while True:
        if stream:
            with client.messages.stream(messages=messages, **asked) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(messages=messages, **asked)
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content), reply.usage.input_tokens
        call = reply.content[-1]
        result = {"type": "tool_result", "tool_use_id": call.id, "content": call.input["city"]}
        messages += [{"role": "assistant", "content": reply.content}]
        messages += [{"role": "user", "content": [result]}]


# They take seconds to import, which every worker would pay as it collects this file.
SDK = {chat_turn: "openai", responses_turn: "openai", messages_turn: "anthropic"}
each_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def post(served, path, body, **options):
    content = body if isinstance(body, bytes) else json.dumps(body)
    return httpx.post(served.base_url + path, content=content, verify=False, **options)


@contextmanager
def command(*words):
    """Runs `nanocore serve`, and gives its address."""
    words = [sys.executable, "-m", "nanocore", "serve", "--port", "0", *map(str, words)]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            yield re.search(r"http://[\d.:]+", child.stdout.readline())[0]
        finally:
            child.send_signal(signal.SIGTERM)
        assert child.communicate()[1] == ""


@each_way
@pytest.mark.parametrize("turn", [*SDK, responses_turn_by_id])
def test_an_official_sdk_completes_a_tool_turn(serve_model, turn, stream):
    served = serve_model(TURN)
    assert turn(stream) == ("It snows ☃.", 30)
    last = served.record.of(Request)[-1]
    assert [(m.role, m.content) for m in last.messages] == [
        ("user", "Hi."),
        ("assistant", "Let me see."),
        ("tool", "Oslo"),
    ]
    assert (last.messages[1].tool_calls, last.stream) == ((CALL,), stream)
    assert last.tools[0]["function"]["parameters"] == SCHEMA


@each_way
@pytest.mark.parametrize("turn", SDK)
def test_an_official_sdk_raises_its_own_error_for_each_failure(serve_model, turn, stream):
    kinds = {
        400: "BadRequestError",
        401: "AuthenticationError",
        429: "RateLimitError",
        500: "InternalServerError",
        None: "APIConnectionError",
    }
    serve_model([Reply(error="No.", status=status, retry_after=1.5) for status in kinds])
    for status, kind in kinds.items():
        with pytest.raises(getattr(import_module(SDK[turn]), kind)) as raised:
            turn(stream)
        if status:
            assert "No." in str(raised.value)
            assert raised.value.response.headers["retry-after"] == "2"


@pytest.mark.parametrize("turn", SDK)
def test_an_error_inside_a_stream_is_raised(serve_model, turn):
    serve_model([Reply("Half", error="Overloaded.", status=503)])
    with pytest.raises(import_module(SDK[turn]).APIError, match="Overloaded"):
        turn(stream=True)


@pytest.mark.parametrize("path", BODIES)
def test_a_cut_stream_has_its_text_and_no_ending(serve_model, path):
    answer = post(serve_model([Reply("Half", error="cut")]), path, BODIES[path] | {"stream": True})
    assert "Half" in answer.text.split("\n\n")[-2]
    assert not re.search(r'DONE|\.done|_stop"|"stop"', answer.text)


@each_way
@pytest.mark.parametrize("turn", SDK)
def test_an_official_sdk_reads_an_untidy_reply_and_not_a_broken_one(serve_model, turn, stream):
    untidy = [WireReply(**vars(reply), quirks=QUIRKS, needs_reasoning=True) for reply in TURN]
    served = serve_model([*untidy, WireReply("Half", break_at=0.9)])
    assert turn(stream) == ("It snows ☃.", 30)
    with pytest.raises(Exception, match=r"Connection error|incomplete chunked read"):
        turn(stream)
    assert [failure.status for failure in served.record.of(Failure)] == [None]


def test_a_stall_lasts_until_the_client_leaves():
    with serving([WireReply("Half", stalls=True)]) as served:
        url, body = f"{served.url}/messages", BODIES["/messages"] | {"stream": True}
        with httpx.stream("POST", url, json=body, verify=False) as answer:
            chunks = answer.iter_bytes()
            assert b"message_start" in next(chunks)
            assert not served.record.of(Failure)
    assert [failure.error for failure in served.record.of(Failure)] == [None]


def test_azures_paths_and_conversations_are_served(serve_model):
    served = serve_model(lambda request: f"{request.model} {len(request.messages)}")
    azure = import_module("openai").AzureOpenAI(
        azure_endpoint=served.url, api_version="1", api_key="key"
    )
    assert azure.chat.completions.create(model="d", messages=HI).choices[0].message.content == "d 1"
    assert "e 1" in post(served, "/openai/deployments/e/chat/completions", {"messages": HI}).text
    asked = {"model": "d", "input": "Hi.", "conversation": azure.conversations.create().id}
    assert [azure.responses.create(**asked).output_text for _ in "12"] == ["d 1", "d 3"]


def test_counting_tokens_takes_only_a_request(serve_model):
    served, bodies = (
        serve_model(),
        [{"model": "m", "messages": HI}, b"", {}, b" " * (MAX_BYTES + 1)],
    )
    answers = [post(served, "/messages/count_tokens", body) for body in bodies]
    assert [answer.status_code for answer in answers] == [200, 400, 400, 413]


def test_both_sdks_list_the_model(serve_model):
    serve_model()
    for client in import_module("openai").OpenAI(), import_module("anthropic").Anthropic():
        assert [model.id for model in client.models.list()] == ["fake"]


@pytest.mark.parametrize(
    ("path", "field", "orphan"),
    [
        ("/chat/completions", "messages", {"role": "tool", "tool_call_id": "c", "content": "x"}),
        ("/responses", "input", {"type": "function_call_output", "call_id": "c", "output": "x"}),
        (
            "/responses",
            "input",
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": ""},
        ),
        (
            "/messages",
            "messages",
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]},
        ),
    ],
)
def test_an_invalid_history_is_refused_and_uses_up_no_reply(serve_model, path, field, orphan):
    served = serve_model(["Hello."])
    answer = post(served, path, BODIES[path] | {field: [*HI, orphan]})
    assert (answer.status_code, answer.json()["error"]["type"]) == (400, "invalid_request_error")
    assert "Hello." in post(served, path, BODIES[path]).text


@pytest.mark.parametrize("path", BODIES)
def test_a_bad_body_gets_the_formats_own_error(serve_model, path):
    served = serve_model()
    for body, status, words in [
        (b"{", 400, "not valid JSON"),
        (b"\xff\xfe\xfd", 400, "not valid JSON"),
        (b"[]", 400, "JSON object"),
        (b'{"a":' * 200 + b"1" + b"}" * 200, 400, "nested"),
        (BODIES[path] | {"model": 7}, 400, "model has the wrong type"),
        (BODIES[path] | {"messages": [], "input": []}, 400, "empty"),
        (b" " * (MAX_BYTES + 1_000_000), 413, "limit"),
    ]:
        answer = post(served, path, body)
        assert answer.status_code == status
        assert words in answer.json()["error"]["message"]
        assert (answer.json().get("type") == "error") == (path == "/messages")


WORDS = "role content type text tool_calls function id name arguments call_id output input user"
WORDS += " assistant tool tool_use tool_result function_call function_call_output item_reference"
words = st.sampled_from(WORDS.split())
shapes = st.recursive(
    words | st.sampled_from([None, 1, ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
)
fields = st.sampled_from(["messages", "input", "tools", "system", "tool_choice", "stream"])


@settings(max_examples=150)
@given(st.dictionaries(fields, shapes, max_size=2))
def test_a_body_of_any_shape_is_answered_or_refused(changes):
    for path, format in formats().items():
        model = Stage(lab.Scenario(steps=[], model=["Hello."]), Recorder(lambda: 0)).model
        raw = json.dumps(BODIES[path] | changes).encode()
        assert lab.simulate(exchange.respond(format, raw, model)).status in (200, 400, 404)


@pytest.mark.parametrize(
    "header",
    [
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"host": "site.example"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_a_web_page_cannot_use_it(serve_model, header):
    served = serve_model()
    assert post(served, "/responses", BODIES["/responses"], headers=header).status_code == 403
    assert not served.record.moments


def test_a_pass_through_records_each_format_and_no_key(serve_model, monkeypatch, tmp_path):
    key, file = "sk-real-0123456789", tmp_path / "run.jsonl"
    turns = [(turn, stream) for turn in (*SDK, responses_turn_by_id) for stream in (False, True)]
    failures = [Reply(error=f"Bad key {key}.", status=401), Reply("Half", error="cut")]
    real = serve_model([*TURN * len(turns), *failures])
    with command("--upstream", real.url, "--record", file) as url:
        for sdk, base in ("OPENAI", f"{url}/v1"), ("ANTHROPIC", url):
            monkeypatch.setenv(f"{sdk}_BASE_URL", base)
            monkeypatch.setenv(f"{sdk}_API_KEY", key)
        assert [turn(stream) for turn, stream in turns] == [("It snows ☃.", 30)] * len(turns)
        with pytest.raises(import_module("anthropic").AuthenticationError, match=key):
            messages_turn(stream=False)
        hosted = {"type": "mcp", "authorization": key[::-1]}
        httpx.post(
            f"{url}/responses", json=BODIES["/responses"] | {"stream": True, "tools": [hosted]}
        )

    def gist(record):
        replies = [response.reply for response in record.of(Response)]
        return (
            [(request.messages, request.tools) for request in record.of(Request)],
            [(r.content, r.tool_calls, r.finish_reason, r.usage) for r in replies],
            [failure.status for failure in record.of(Failure)],
        )

    assert gist(load(file)) == gist(real.record)
    assert not re.search(f"{key}|{key[::-1]}|user-agent", file.read_text("utf-8"), re.IGNORECASE)


def test_a_scenario_begins_at_its_first_reply_though_the_record_goes_on(tmp_path):
    scenario, file = tmp_path / "s.json", tmp_path / "run.jsonl"
    scenario.write_text('{"model": [{"text": "Hello."}]}', encoding="utf-8-sig")
    for _ in range(2):
        with command(scenario, "--record", file) as url:
            assert "Hello." in httpx.post(f"{url}/v1/messages", json=BODIES["/messages"]).text
    assert [request.number for request in load(file).of(Request)] == [1, 2]


def test_the_manuals_test_passes(serve_model):
    page = (Path(__file__).parents[2] / "docs/serve.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    names["test_a_hiccup_is_retried"](serve_model)


@each_way
def test_an_audited_agent_gets_the_json_that_it_asks_for(stream):
    class Topic(BaseModel):
        name: str | None
        mood: Literal["calm", "cross"]
        parts: list["Topic"]

    class Title(BaseModel):
        topics: list[Topic]
        safe: bool

    wanted = {"type": "json_schema", "schema": Title.model_json_schema()}
    nested = {"type": "json_schema", "json_schema": wanted}
    for path, format in formats().items():
        model = Stage(lab.Scenario(steps=[], model=["Hello."]), Recorder(lambda: 0)).model
        body = (
            BODIES[path]
            | {"stream": stream}
            | {
                "/chat/completions": {"response_format": nested},
                "/responses": {"text": {"format": wanted}},
                "/messages": {"output_config": {"format": wanted}},
            }[path]
        )
        answer = lab.simulate(exchange.respond(format, json.dumps(body).encode(), Shaping(model)))
        events = [json.loads(one) for one in re.findall(r"\{.*", answer.body.decode())]
        assert (
            Title.model_validate_json(format.read(body, events).content).topics[0].name == "Hello."
        )
