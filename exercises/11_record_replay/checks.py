import asyncio
import json
from dataclasses import asdict, replace

import pytest

from nanocore import (
    FakeProvider,
    LLMRequest,
    LLMResponse,
    ProviderError,
    Reply,
    ToolCall,
    Usage,
    UserMessage,
)
from nanocore.messages import SystemMessage, from_dict, to_dict
from nanocore.security.secrets import keep_secret, redact
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, points, require, situation

WORDS = ["heron", "otter", "lichen", "basalt", "quince", "fjord", "sorrel", "walrus"]


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "tape.jsonl"


def question(text):
    return LLMRequest("model-a", (SystemMessage("Be brief."), UserMessage(text)))


def any_reply(rng, kind):
    a, b, c = rng.sample(WORDS, 3)
    usage = Usage(rng.randint(100, 900), rng.randint(1, 99), rng.randint(1, 99))
    calls = [ToolCall("c1", a, {"find": [b, 2]}), ToolCall("c2", b, f'{{"find": "{c}')]
    limited = {"status": 429, "code": "rate_limit", "retry_after": rng.randint(2, 9)}
    return {
        "text": Reply(f"{a} {b}"),
        "two tool calls": Reply(tool_calls=calls, usage=usage),
        "a reply that is cut off": Reply(f"{a}\nSøt\u2028鷺", reasoning=b, finish_reason="length"),
        "a stream": Reply(deltas=[a, f" {b}", f" {c}"], reasoning=f"Hm, {c}.", usage=usage),
        "a rate limit": Reply(error=f"too much {a}", **limited),
        "a broken connection": Reply(error=f"reset by {a}"),
        "a stream that breaks": Reply(deltas=[a, f" {b}"], error=f"lost {c}", status=502),
    }[kind]


async def outcome(provider, request, stream=False):
    """All that a caller sees of one exchange, as plain data."""
    deltas = []

    async def on_delta(delta):
        deltas.append([delta.kind, delta.content])

    try:
        response = await provider.chat(request, on_delta if stream else None)
    except ProviderError as error:
        fields = {name: getattr(error, name) for name in ("status", "code", "retry_after")}
        return {"deltas": deltas, "outcome": "ProviderError", "message": str(error), **fields}
    require_type(response, LLMResponse, "What chat returns")
    require_type(response.usage, Usage, "The response's usage")
    for call in response.tool_calls:
        require_type(call, ToolCall, "Each of the response's tool_calls")
    return {"deltas": deltas, "outcome": "LLMResponse", **asdict(response)}


def require_type(value, wanted, what):
    found = type(value).__name__
    require(type(value) is wanted, f"{what} must be of type {wanted.__name__}, not {found}.")


def ask(provider, *requests, stream=False):
    async def in_turn():
        return [await outcome(provider, request, stream) for request in requests]

    return lab.simulate(in_turn())


def read(tape):
    require(tape.is_file(), "The recorder has not written the tape.")
    return tape.read_bytes()


def replay_matches(answer, tape, reply, *, recorded_streaming=False, streaming=False):
    request = question("Well?")
    original = tape.with_name("original.jsonl")

    async def record_copy_and_replay():
        # Only the file can tell the replayer which of the two recordings it has been given.
        await outcome(answer.Recorder(FakeProvider(["This was on another tape."]), tape), request)
        await outcome(answer.Recorder(FakeProvider([reply]), original), request, recorded_streaming)
        tape.write_bytes(read(original))
        providers = (answer.Replayer(tape), FakeProvider([reply]))
        return [await outcome(provider, request, streaming) for provider in providers]

    replayed, truth = lab.simulate(record_copy_and_replay())
    expect(replayed, truth, "the replay of a copy of the tape")


class Noting:
    """Notes what passes through a provider, and keeps exceptions that the runtime would reword."""

    def __init__(self, provider, notes, side):
        self.provider, self.notes, self.side, self.errors = provider, notes, side, []

    async def chat(self, request, on_delta=None):
        async def relay(delta):
            self.notes.append(f"{self.side} sends the delta {delta.content!r}")
            await on_delta(delta)

        self.notes.append(f"{self.side} is asked {'with' if on_delta else 'without'} on_delta")
        try:
            return await self.provider.chat(request, relay if on_delta else None)
        except Exception as error:
            if not isinstance(error, ProviderError):
                self.errors.append(error)
            raise
        finally:
            self.notes.append(f"{self.side} has finished")


@points(2)
@cases("text", "two tool calls", "a rate limit", "a stream")
def test_recording_changes_nothing(answer, rng, tape, case):
    """Recorder passes on the request, each delta as it arrives, and the response or error."""
    reply, request, stream = any_reply(rng, case), question(rng.choice(WORDS)), "stream" in case
    situation(f"The provider gives {case}.")

    def observe(wrap):
        notes, fake = [], FakeProvider([reply])
        outer = Noting(wrap(Noting(fake, notes, "the provider")), notes, "the recorder")
        [seen] = ask(outer, request, stream=stream)
        return seen, notes, fake.requests

    truth, true_notes, _ = observe(lambda provider: provider)
    seen, notes, requests = observe(lambda provider: answer.Recorder(provider, tape))
    expect(seen, truth, "what the caller got")
    expect(notes, true_notes, "the order of events")
    require(requests == [request], "The provider did not get the request unchanged.")
    require(read(tape), "The recorder has left the tape empty.")


@points(1)
def test_the_tape_is_json_lines(answer, rng, tape):
    """Each exchange adds one JSON object to the tape, with the reply's text stored as text."""
    word, edited, *others = rng.sample(WORDS, 4)
    replies = [Reply(f"A {word}."), Reply(error="no", status=400), Reply("Søt\n鷺")]
    requests = [question(text) for text in ("Well?", *others)]
    situation("Three exchanges, of which the second fails. Each has a new Recorder on one tape.")
    for count, (reply, request) in enumerate(zip(replies, requests, strict=True), 1):
        ask(answer.Recorder(FakeProvider([reply]), tape), request)
        lines = read(tape).splitlines()
        expect(len(lines), count, f"the number of lines after exchange {count}")
        try:
            line = json.loads(lines[-1].decode("utf-8"))
        except ValueError:
            line = None
        require(type(line) is dict, f"Line {count} is no JSON object in UTF-8: {lines[-1][:80]}")
    situation(f"The reply was 'A {word}.' On the tape, {word!r} is then edited to {edited!r}.")
    tape.write_bytes(read(tape).replace(word.encode(), edited.encode()))
    [replayed] = ask(answer.Replayer(tape), requests[0])
    expect(replayed.get("content", replayed), f"A {edited}.", "the replayed content")


@points(2)
@cases("text", "two tool calls", "a reply that is cut off")
def test_a_response_comes_back_whole(answer, rng, tape, case):
    """Replayer returns a response with every field as it was recorded."""
    situation(f"One exchange is recorded and replayed. The provider gave {case}.")
    replay_matches(answer, tape, any_reply(rng, case))


@points(1)
@cases("a rate limit", "a broken connection")
def test_a_failure_comes_back(answer, rng, tape, case):
    """Replayer raises a recorded ProviderError with its message, status, code and retry_after."""
    situation(f"One exchange is recorded and replayed. It failed with {case}.")
    replay_matches(answer, tape, any_reply(rng, case))


@points(2)
@cases(("a stream", True), ("a stream that breaks", True), ("a stream", False))
def test_a_stream_comes_back(answer, rng, tape, case):
    """Given on_delta, Replayer sends the recorded deltas before the outcome."""
    kind, streaming = case
    situation(f"The tape has {kind}, replayed {'with' if streaming else 'without'} on_delta.")
    replay_matches(answer, tape, any_reply(rng, kind), recorded_streaming=True, streaming=streaming)


@points(2)
@cases("one after another", "at the same time")
def test_the_request_chooses_the_exchange(answer, rng, tape, case):
    """Requests replay in any order, and equal requests get their exchanges in recorded order."""
    a, b, c = rng.sample(WORDS, 3)
    replies = [Reply(deltas=["Reply", f" {n}"], seconds=rng.random()) for n in range(1, 5)]
    requests = [question(word) for word in (a, b, c, a)]
    order = [*rng.choice([(2, 0, 1), (1, 2, 0), (2, 1, 0)]), 3]
    situation(
        f"Questions about {a}, {b} and {c} are streamed {case}, and then {a} again. They are "
        f"replayed as {', '.join((a, b, c, a)[n] for n in order)}, by two Replayers in turn."
    )
    recorder = answer.Recorder(FakeProvider(replies), tape)

    async def together():
        await asyncio.gather(*(outcome(recorder, request, True) for request in requests[:3]))

    if "same" in case:
        lab.simulate(together())
    ask(recorder, *requests[3 if "same" in case else 0 :], stream=True)
    truth = ask(FakeProvider(replies), *requests, stream=True)
    for which in ("first", "second"):
        replayed = ask(answer.Replayer(tape), *(requests[n] for n in order), stream=True)
        expect(replayed, [truth[n] for n in order], f"the {which} replay")


@points(2)
@cases("model", "question", "system prompt", "role of a message", "tools", None)
def test_the_replayer_never_guesses(answer, rng, tape, case):
    """A request with no unused exchange gets a ProviderError with 400 and "not_recorded"."""
    a, b = rng.sample(WORDS, 2)
    request = question(a)
    system, user = request.messages
    changes = {
        "model": {"model": "model-b"},
        "question": {"messages": (system, UserMessage(b))},
        "system prompt": {"messages": (SystemMessage("Be kind."), user)},
        "role of a message": {"messages": (UserMessage(system.content), user)},
        "tools": {"tools": ({"type": "function", "function": {"name": b}},)},
    }
    story = f"with a change to the {case}, and then unchanged" if case else "twice"
    situation(f"One request is recorded. It is replayed {story}.")
    ask(answer.Recorder(FakeProvider([b]), tape), request)
    replayer = answer.Replayer(tape)
    if case:
        missed, found = ask(replayer, replace(request, **changes[case]), request)
    else:
        found, missed = ask(replayer, request, request)
    refusal = {"outcome": "ProviderError", "status": 400, "code": "not_recorded"}
    got = {name: missed[name] for name in refusal if name in missed}
    expect(got, refusal, "the outcome of the request that has no exchange")
    expect(found.get("content", found), b, "the content for the request that has one")


@points(1)
@cases("its text", "a stream and its reasoning", "a tool call", "an error")
def test_the_key_stays_off_the_tape(answer, rng, tape, case):
    """An API key in a request or a reply stays off the tape, and the request still replays."""
    key, word = f"sk-{rng.getrandbits(64):016x}", rng.choice(WORDS)
    keep_secret(key)
    situation(f"The user's message holds the API key, and the provider repeats it in {case}.")
    request, stream = question(f"Is {key} a good key?"), "stream" in case

    def provider(text):
        usage = Usage(20, 10)
        replies = {
            "its text": Reply(text, usage=usage),
            "a stream and its reasoning": Reply(deltas=[text], reasoning=text, usage=usage),
            "a tool call": Reply(tool_calls=[ToolCall("c1", word, {"find": text})], usage=usage),
            "an error": Reply(error=text, status=401),
        }
        return FakeProvider([replies[case]])

    ask(answer.Recorder(provider(f"{word} {key}"), tape), request, stream=stream)
    require(key.encode() not in read(tape), "The API key is on the tape.")
    truth = ask(provider(redact(f"{word} {key}")), request, stream=stream)
    expect(ask(answer.Replayer(tape), request, stream=stream), truth, "the replay")


@points(1)
def test_turns_replay_in_the_runtime(answer, rng, tape):
    """Turns that are replayed in the real runtime store the same messages as when recorded."""
    situation("Two streamed turns. The first has a rate limit, a retry and two tool calls.")
    kinds = ("a rate limit", "two tool calls", "a stream", "text")
    script = [any_reply(rng, kind) for kind in kinds]
    tool = lab.ScriptedTool(script[1].tool_calls[0].name, rng.choice(WORDS))
    scenario = lab.Scenario(tools=[tool], streaming=True, steps=[lab.Send("Go."), lab.Send("And?")])

    def stored(provider):
        evidence = lab.run(scenario, provider=(watched := Noting(provider, [], "the provider")))
        if watched.errors:
            raise watched.errors[0]
        return [to_dict(from_dict(record)) for record in evidence.disk.session()[1:]]

    truth = stored(FakeProvider(script))
    expect(stored(answer.Recorder(FakeProvider(script), tape)), truth, "the recorded session")
    expect(stored(answer.Replayer(tape)), truth, "the replayed session")
