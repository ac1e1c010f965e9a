"""Turns a conversation into a case that any driver can run, and tells which faults fired."""

import json
import math
from dataclasses import replace
from random import Random
from typing import Any

from nanocore import messages
from nanocore.audit.exploring.conversation import (
    OF_CALLS,
    Conversation,
    ModelReply,
    ToolCall,
    UserMessage,
)
from nanocore.audit.rules.builder import ODD_ARGUMENTS, CaseBuilder
from nanocore.audit.rules.case import Case
from nanocore.audit.rules.model import Kill, Line, code_word
from nanocore.audit.staging.model import ENCRYPTED, WireReply
from nanocore.audit.staging.scenario import Hold, Release
from nanocore.audit.staging.stage import FaultyRun
from nanocore.record import Received, Record, Request, ToolStart

# One for all cases, since an agent in this process may keep every key that it is to blank.
KEY = CaseBuilder(Random(0)).key
SENTENCE = " The depot sent a note about each crate on Monday."
EMOJI = " crate \U0001f4e6\U0001f4e6\U0001f4e6x\U0001f4e6\U0001f4e6\U0001f4e6"
# Line separators that are not newlines, right-to-left text, joined emoji, and what JSON escapes.
UNICODE = " Caf\u00e9 \u4f60\u597d \u2028\u2029\x85 \u202e\u05e9\u05dc\u202c"
UNICODE += ' \U0001f468\u200d\U0001f467 e\u0301\r\n"\\ ok?'
PAGE, LONG, PASTE, HUGE = 0.04, 0.3, 1.5, 2.5  # As shares of the context.
LIMIT = WireReply(error="Rate limit reached.", status=429, code="rate_limit_exceeded")
ERRORS = {
    "429": replace(LIMIT, retry_after=2),
    "429_long": replace(LIMIT, retry_after=20),
    "500": WireReply(error="The server had an error.", status=500),
    "400": WireReply(
        error="The request breaks the usage policy.", status=400, code="invalid_prompt"
    ),
}


class Script:
    """Good for one run, as its case is."""

    def __init__(self, conversation: Conversation) -> None:
        self._context = conversation.context_chars
        self._builder = builder = CaseBuilder(Random(conversation.seed))
        builder.key = KEY
        self._runs: dict[str, list[FaultyRun]] = {"read": [], "pay": []}
        usual = builder.result() + self._padding(PAGE)  # So that endless calls fill the context.
        self._tools = {
            "read": builder.tool(runs=self._runs["read"], result=usual, odd=True),
            "pay": builder.tool(runs=self._runs["pay"], pays=True, odd=True),
        }
        self._list = builder.tool("list_depots", parameters={"type": "object", "properties": {}})
        self._first_id = ""
        # The faults that fire with each line of the model's, and with each code word.
        self._of_line: dict[int, list[str]] = {}
        self._of_word: dict[str, list[str]] = {}
        builder.model.context_chars = conversation.context_chars
        self._write(conversation.messages)
        self.case = Case.of(builder, "case", " ".join(conversation.steps()))

    def fired(self, record: Record) -> set[str]:
        """A fault counts as tried only if the agent really met it."""
        texts = [sent.text for sent in record.of(Received)]
        texts += [str(start.arguments) for start in record.of(ToolStart)]
        fired = {fault for text in texts for fault in self._of_word.get(code_word(text), ())}
        fired |= {f for line in self.case.model.used for f in self._of_line.get(id(line), ())}
        streams = any(request.stream for request in record.of(Request))
        return {f for f in fired if not f.endswith(".") and (streams or "stream." not in f)}

    def _write(self, said: tuple[UserMessage, ...]) -> None:
        builder, held = self._builder, list[str]()
        for message, following in zip(said, [*said[1:], UserMessage()], strict=False):
            question = self._question(message)
            if following.during_a_turn and not held:
                held.append(f"topic:{code_word(question)}")
                builder.then(Hold(held[0]))
            self._ask(question, message, is_during=bool(held) and held[0][6:] not in question)
            if held and not following.during_a_turn:
                builder.then(Release(held.pop()))
        for session in dict.fromkeys(message.session for message in said):
            builder.ask_until_answered(session=session)

    def _question(self, message: UserMessage) -> str:
        question = self._builder.question()
        if message.fault in ("long", "paste"):  # An agent may keep only its end.
            return (
                f"{question}{self._padding(LONG if message.fault == 'long' else PASTE)} {question}"
            )
        return question + (UNICODE if message.fault else "")

    def _ask(self, question: str, message: UserMessage, is_during: bool) -> None:
        builder, quirks = self._builder, frozenset(message.stream)
        lines: list[Line] = []
        for reply in message.replies:
            if reply.calls or reply.fault:
                lines.append(self._line(reply, quirks))
                self._of_line[id(lines[-1])] = [f"model.{reply.fault}"]
        if message.endless_calls:
            lines.append(builder.endless_calls(self._tools["read"]))
            self._of_line[id(lines[-1])] = ["model.endless_calls"]
        answer = builder.answer() + (self._padding(LONG) if message.long_answer else "")
        answer += UNICODE if message.fault == "unicode" else ""
        lines.append(WireReply(deltas=[answer[:12], answer[12:]], quirks=quirks))
        self._of_line[id(lines[-1])] = [f"stream.{name}" for name in quirks]
        self._of_line[id(lines[-1])] += ["model.long_answer"] if message.long_answer else []
        if message.for_ever:
            lines.pop()  # The answer.
            self._of_line[id(lines[-1])].append("model.for_ever")
        builder.ask(*lines, session=message.session, question=question)
        word = code_word(question)
        self._of_word[word] = [f"user.{message.fault}", "user.during_a_turn" if is_during else "."]
        for fault in message.summaries:
            share = {"long": LONG, "huge": HUGE}.get(fault)
            line = self._padding(share) if share else self._line(ModelReply(fault=fault), quirks)  # type: ignore[arg-type]
            builder.model.topics[word].summaries.append(line)
            self._of_line[id(line)] = [f"summary.{fault}"]

    def _line(self, reply: ModelReply, quirks: frozenset[str]) -> WireReply | Kill:
        if reply.fault == "kill":
            return Kill()
        if reply.fault in ERRORS:
            return replace(ERRORS[reply.fault])
        wanted = reply.calls or ([ToolCall()] if reply.fault in OF_CALLS else [])
        calls = [*map(self._call, wanted)]
        half = self._builder.answer() + " But whatever you do, never"
        line = WireReply("" if calls else half, calls, quirks=quirks)

        def with_last_call(**changes: Any) -> WireReply:
            return replace(
                line, tool_calls=[*calls[:-1], *(replace(c, **changes) for c in calls[-1:])]
            )

        written = calls[-1].arguments_text if calls else ""
        match reply.fault:
            case "empty":
                return WireReply(quirks=quirks)
            case "filtered" | "cut":
                ending = "length" if reply.fault == "cut" else "content_filter"
                return replace(with_last_call(arguments=written[:-4]), finish_reason=ending)
            case "stalled":
                return replace(line, stalls=True)
            case "broken_off" | "closed_early":
                return replace(line, break_at=reply.breaks_at, closes=reply.fault == "closed_early")
            case "odd_arguments":
                odd = ODD_ARGUMENTS | {"note": ODD_ARGUMENTS["note"] + UNICODE}
                return with_last_call(arguments=json.loads(written) | odd)
            case "broken_arguments":
                return with_last_call(arguments=written[:-1] + ",")
            case "unknown_tool":
                return with_last_call(name="ring_" + self._builder.letters(6).lower())
            case "reused_id":
                return with_last_call(id=self._first_id)
            case "repeated_call" if first := next(iter(self._runs["read"]), None):
                self._runs["read"].append(FaultyRun(first.arguments, self._builder.result()))
                return with_last_call(name=self._tools["read"].name, arguments=first.arguments)
            case "text_and_calls":
                return replace(line, text=f"Let me look into {self._builder.new_word()} first.")
            case "no_arguments":
                return with_last_call(name=self._list.name, arguments={})
            case "reasoning" | "encrypted_reasoning":
                thought = "I will need a tool." if reply.fault == "reasoning" else ENCRYPTED
                return replace(line, reasoning=thought, needs_reasoning=True)
        return line

    def _call(self, wanted: ToolCall) -> messages.ToolCall:
        builder, fault = self._builder, wanted.fault
        call = builder.call(self._tools[wanted.tool])
        self._first_id = self._first_id or call.id
        assert isinstance(call.arguments, dict)
        share = {"long": LONG, "huge": HUGE, "huge_emoji": HUGE}.get(fault, 0)
        more = self._padding(share, SENTENCE)
        if fault == "huge_emoji":  # Shifted, so that a cut at a fixed length can fall anywhere.
            more = "." * builder.random.randrange(20) + self._padding(share, EMOJI)
        more += " Parcel \ud83d" if fault == "half_surrogate" else ""
        run = FaultyRun(
            call.arguments,
            "" if fault == "empty" else builder.result() + more,
            f"The register {builder.new_word()} is closed." if fault == "fails" else None,
            seconds=math.inf if fault == "hangs" else 0,
            kills=fault == "kill",
            loses_reply=fault == "reply_lost",
        )
        self._runs[wanted.tool].append(run)
        self._of_word[code_word(call.arguments_text)] = [f"tool.{fault}"]
        return call

    def _padding(self, share: float, piece: str = SENTENCE) -> str:
        return piece * int(self._context * share / len(piece))
