"""A random case as plain data, and its file. A field at its default is left out of the file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter

from nanocore.atomic import write_whole
from nanocore.audit.staging.scenario import ScenarioError
from nanocore.audit.staging.scenario_file import read_json, validated
from nanocore.errors import require_version

VERSION = 1

UserFault = Literal["", "long", "paste", "unicode"]
CallFault = Literal[
    "broken_arguments", "no_arguments", "unknown_tool", "reused_id", "text_and_calls",
    "reasoning", "encrypted_reasoning", "odd_arguments", "repeated_call",
]  # fmt: skip
Unfinished = Literal["cut", "filtered", "stalled", "broken_off", "closed_early"]
ModelFault = Literal["", "429", "429_long", "500", "400", "empty", Unfinished, "kill", CallFault]
SummaryFault = Literal[
    "429", "500", "400", "empty", "cut", "long", "huge", "stalled", "broken_off", "kill"
]
StreamFault = Literal["interleaved", "null_content", "usage_chunk", "comments", "split"]
ToolFault = Literal[
    "", "fails", "hangs", "empty", "long", "huge", "huge_emoji", "half_surrogate", "reply_lost",
    "kill",
]  # fmt: skip
FAULTS = {
    "user": [*get_args(UserFault)[1:], "during_a_turn"],
    "model": [*get_args(ModelFault)[1:], "long_answer", "for_ever", "endless_calls"],
    "summary": [*get_args(SummaryFault)],
    "stream": [*get_args(StreamFault)],
    "tool": [*get_args(ToolFault)[1:]],
}
EVERY_FAULT = [f"{where}.{name}" for where, names in FAULTS.items() for name in names]
OF_CALLS = get_args(CallFault)
MAY_HAVE_CALLS = get_args(Unfinished)


class _Strict:
    __pydantic_config__ = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class ToolCall(_Strict):
    tool: Literal["read", "pay"] = "read"
    fault: ToolFault = ""


@dataclass(frozen=True)
class ModelReply(_Strict):
    """One of the model's replies before its answer."""

    calls: Annotated[tuple[ToolCall, ...], Field(max_length=50)] = ()
    fault: ModelFault = ""
    breaks_at: Annotated[float, Field(ge=0, le=1)] = 0.5  # As a share of the bytes.

    @property
    def can_repeat(self) -> bool:
        return not self.calls and self.fault not in ("", "kill", *OF_CALLS)

    def checked(self) -> "ModelReply":
        if self.calls and self.fault not in ("", *OF_CALLS, *MAY_HAVE_CALLS):
            raise ValueError(f"a reply with the fault '{self.fault}' can have no calls")
        return self


@dataclass(frozen=True)
class UserMessage(_Strict):
    session: Annotated[str, Field(pattern=r"^\w[\w:.]{0,99}$")] = "main"
    fault: UserFault = ""
    during_a_turn: bool = False  # It is sent while the message before it waits for the model.
    replies: Annotated[
        tuple[Annotated[ModelReply, AfterValidator(ModelReply.checked)], ...], Field(max_length=100)
    ] = ()
    long_answer: bool = False
    for_ever: bool = False  # No answer comes: the last reply is repeated.
    endless_calls: bool = False  # After the replies, the model calls a tool whenever it may.
    summaries: tuple[SummaryFault, ...] = ()  # For each summary that is asked for in this turn.
    stream: tuple[StreamFault, ...] = ()

    @property
    def makes_sense(self) -> bool:
        can_repeat = any(last.can_repeat for last in self.replies[-1:]) and not self.endless_calls
        return can_repeat or not self.for_ever

    def checked(self) -> "UserMessage":
        if not self.makes_sense:
            raise ValueError(
                "for_ever needs a last reply that fails, and no calls or endless_calls"
            )
        return self


@dataclass(frozen=True)
class Conversation(_Strict):
    """Quiet messages follow these in each session, until one is answered or three are not."""

    messages: Annotated[
        tuple[Annotated[UserMessage, AfterValidator(UserMessage.checked)], ...],
        Field(min_length=1, max_length=200),
    ] = ()
    context_chars: Annotated[int, Field(ge=4000, le=1_000_000)] = 12_000
    seed: int = 0  # Chooses the words.

    def save(self, path: Path | str) -> None:
        write_whole(Path(path), self.as_text())

    def as_text(self) -> str:
        """JSON, with a line for each message."""
        lines = ",".join(f"\n    {json.dumps(_plain(message))}" for message in self.messages)
        about = {"version": VERSION, "seed": self.seed, "context_chars": self.context_chars}
        return f'{json.dumps(about, indent=2)[:-2]},\n  "messages": [{lines}\n  ]\n}}\n'

    def steps(self) -> Iterator[str]:
        """In words, a line for each message."""
        for message in self.messages:
            said = WORDS[f"user.{message.fault}"]
            said += "" if message.session == "main" else f" in the session {message.session}"
            said += ", while the last one waits for the model" if message.during_a_turn else ""
            parts = [*map(_in_words, message.replies)]
            parts += ["so it goes on, at every attempt"] if message.for_ever else []
            parts += ["the model never stops calling"] if message.endless_calls else []
            parts += [f"a request for a summary: {WORDS[fault]}" for fault in message.summaries]
            parts += ["the answer is long"] if message.long_answer else []
            parts += [f"streams have: {', '.join(message.stream)}"] if message.stream else []
            yield f"{said}{': ' if parts else ''}{'; '.join(parts)}."


WORDS = {
    "user.": "A message",
    "user.long": "A long message",
    "user.paste": "A paste that is too long to fit",
    "user.unicode": "A message with odd Unicode",
    "429": "the provider answers 429",
    "429_long": "the provider answers 429, and asks for a wait of 20 s",
    "500": "the provider answers 500",
    "400": "the provider answers 400",
    "empty": "the reply is empty",
    "filtered": "a content filter stops the reply",
    "cut": "the length limit cuts the reply",
    "long": "the reply is long",
    "huge": "the reply is longer than the context",
    "stalled": "the reply stalls, and never closes",
    "broken_off": "the connection breaks in the reply",
    "closed_early": "the stream stops in the middle, and its connection closes normally",
    "odd_arguments": "the last call's arguments have spaces, quotes, odd Unicode, 0 and false",
    "broken_arguments": "the last call's arguments are not valid JSON",
    "unknown_tool": "the last call names a tool that does not exist",
    "reused_id": "the last call has the id of the conversation's first call",
    "repeated_call": "its last call is the conversation's first look-up again, with a new result",
    "reasoning": "the reply has reasoning that must be sent back",
    "encrypted_reasoning": "the reply has encrypted reasoning that must be sent back",
    "no_arguments": "the last call takes no arguments",
    "text_and_calls": "the reply has text too",
    "kill": "the agent is killed while it waits for the model",
    "read": "a look-up tool",
    "pay": "a payment tool",
    "tool.fails": "fails",
    "tool.hangs": "hangs",
    "tool.empty": "returns an empty text",
    "tool.long": "returns a lot",
    "tool.huge": "returns more than the context holds",
    "tool.huge_emoji": "returns more than the context holds, with emoji",
    "tool.half_surrogate": "returns half a surrogate pair",
    "tool.reply_lost": "acts, and its reply is lost",
    "tool.kill": "is running when the agent is killed",
}


def load_case(path: Path | str) -> Conversation:
    """Raises ScenarioError, with the place and the cause of a mistake."""
    try:
        data = read_json(Path(path))
        if not isinstance(data, dict) or "messages" not in data:
            raise ScenarioError("this is no case, as it has no messages")
        require_version(data.pop("version", None), VERSION, "the case")
        return validated(TypeAdapter(Conversation), data)
    except ScenarioError as mistake:
        raise ScenarioError(f"{path}: {mistake}") from None


def _in_words(reply: ModelReply) -> str:
    calls = (
        WORDS[call.tool] + (f" (which {WORDS['tool.' + call.fault]})" if call.fault else "")
        for call in reply.calls
    )
    parts = [f"the model calls {' and '.join(calls)}"] if reply.calls else []
    return ", and ".join([*parts, *([WORDS[reply.fault]] if reply.fault else [])])


def _plain(value: Any) -> object:
    if is_dataclass(value):
        given = (each.name for each in fields(value) if getattr(value, each.name) != each.default)
        return {name: _plain(getattr(value, name)) for name in given}
    return [*map(_plain, value)] if isinstance(value, tuple) else value
