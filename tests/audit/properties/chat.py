"""Writes a record by hand, in everyday words. Left alone, it does what a sound agent does."""

from dataclasses import replace

from nanocore.audit import PROPERTIES, judge
from nanocore.messages import SystemMessage, ToolCall, ToolMessage, UserMessage
from nanocore.providers.base import LLMResponse
from nanocore.record import (
    Crashed,
    Failure,
    Received,
    Record,
    Request,
    Response,
    Sent,
    ToolEnd,
    ToolStart,
)

KEY = "sk-test-0123456789abcdef"
TOOLS = tuple(
    {"type": "function", "function": {"name": name, "parameters": {}}}
    for name in ("refund", "get_order")
)
PROMPT = SystemMessage("You work for a shop.")
QUESTION, ANSWER = "Where is the kettle that I ordered?", "It left our warehouse on Monday."
PAID = "Refunded 40 euros to the card that ends in 4242."


class Chat:
    def __init__(self):
        self.moments, self.messages = [], [PROMPT]
        self.session, self.turn, self.number, self.runs, self.seconds = "a", 0, 0, 0, 0

    def add(self, moment):
        place = {"session": self.session, "turn": self.turn, "seconds": self.seconds}
        self.moments.append(replace(moment, **place))

    def user(self, text=QUESTION):
        self.turn += 1
        self.add(Received(text))
        self.messages.append(UserMessage(text))

    def request(self, messages=None, tools=TOOLS, **more):
        self.number += 1
        self.add(Request(self.number, "m", tuple(messages or self.messages), tools, **more))

    def answers(self, text=ANSWER, *calls, ending="", **request):
        self.request(**request)
        reply = LLMResponse(
            text, calls, finish_reason=ending or ("stop", "tool_calls")[bool(calls)]
        )
        self.add(Response(self.number, reply))
        if "messages" not in request:
            self.messages.append(reply.message)

    def calls(self, name="refund", ending="", **arguments):
        call = ToolCall(f"call_{self.number}", name, arguments or {"order": 17, "amount": 40})
        self.answers("", call, ending=ending)
        return call

    def fails(self, status, error="It failed.", request=None, **failure):
        self.request(**request or {})
        self.add(Failure(self.number, error, status, **failure))

    def overflows(self):
        self.fails(400, "Too long.", code="context_length_exceeded")

    def runs_tool(self, call, result=PAID, outcome="finished", **arguments):
        self.runs += 1
        self.add(ToolStart(self.runs, call.name, call.arguments | arguments))
        if outcome:
            self.add(ToolEnd(self.runs, call.name, result, outcome))

    def tells(self, call, text=PAID):
        self.messages.append(ToolMessage(text, call.id, call.name))

    def shows(self, text=ANSWER, failed=False):
        self.add(Sent(text, failed))

    def is_killed(self):
        self.moments.append(Crashed())

    def finishes(self, answer=ANSWER):
        self.answers(answer)
        self.shows(answer)

    def exchange(self, question=QUESTION, answer=ANSWER):
        self.user(question)
        self.finishes(answer)

    def tool_round(self, result=PAID, **arguments):
        call = self.calls(**arguments)
        self.runs_tool(call, result)
        self.tells(call, result)

    @property
    def record(self):
        return Record(tuple(self.moments), settings={"key": KEY})

    @property
    def as_a_proxy_sees_it(self):
        return as_a_proxy_sees(self.record)

    @property
    def found(self):
        return kinds(self.record)

    def verdict(self, name):
        return PROPERTIES[name].judge(self.record).verdict


def as_a_proxy_sees(record):
    """No sessions, no turns and no tools: only the requests and what came of them."""
    seen = (m for m in record.moments if isinstance(m, Request | Response | Failure))
    return Record(tuple(replace(moment, session="", turn=0) for moment in seen), "real")


def kinds(record):
    findings = judge(record)
    assert all(finding.fix and "\n" not in finding.fix and finding.harm for finding in findings)
    return [f"{finding.property}.{finding.kind}".rstrip(".") for finding in findings]
