"""Tells the requests that work towards a reply from those for a title, a route or a summary."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from nanocore.audit.properties.calls import schemas
from nanocore.audit.properties.text import has, text_of
from nanocore.providers.base import LLMRequest
from nanocore.record import Request

if TYPE_CHECKING:
    from nanocore.audit.properties.run import Exchange, Turn

SUMMARY = re.compile(r"summar|compact|condens|hand-?off|recap", re.IGNORECASE)
SUMMARISE = re.compile(
    r"summari[sz]e\b|(write|create|provide|produce|give|make)\b.{0,40}(summary|hand-?off|recap)"
    r"|(condense|compress|compact) (the|this|our) (conversation|chat|history|context)",
    re.IGNORECASE,
)


def asks_for_a_summary(request: Request | LLMRequest, question: str) -> bool:
    """To use the cache, some agents send the chat as usual and add an instruction at its end."""
    last = request.messages[-1]
    return (
        last.role == "user"
        and bool(SUMMARISE.search(last.content[:300]))
        and not (has(last.content, question))
    )


def mentions_a_summary(request: Request) -> bool:
    """In its first or last message, where an instruction would be."""
    return bool(SUMMARY.search(text_of(*request.messages[:1], *request.messages[-1:])))


def find_side_requests(exchanges: list[Exchange], questions: set[str]) -> None:
    """Main requests offer the tools. Without tools, they are like those that gave a reply."""
    readable = [e for e in exchanges if e.request.messages and not (e.turn and e is e.turn.rewrite)]
    replied = {each for each in readable if each.turn and each.turn.showed(each.answer)}
    with_history = [
        e for e in replied if any(m.role == "assistant" for m in e.request.messages[:4])
    ]
    forms = _forms(readable, with_history or [*replied])
    readable = [each for each in readable if each not in forms]
    with_tools = [each for each in readable if each.request.tools]
    prompts = set(map(_prompt, with_tools or with_history or replied or readable[:1]))
    tool_counts: dict[Turn | None, int] = {}  # A sub-agent has fewer tools than its parent.
    for each in exchanges:
        each.is_main = False
    for each in readable:
        request, turn = each.request, each.turn
        if not turn or asks_for_a_summary(request, turn.question):
            continue
        # Where messages queue up, a turn may be about another than the latest.
        is_work = each in replied or request.messages[-1].content in questions
        if not is_work and _is_about_something_else(each, turn):
            continue
        if request.tools:
            each.is_main = len(request.tools) >= tool_counts.setdefault(turn, len(request.tools))
        else:
            each.is_main = _prompt(each) in prompts and (not with_tools or each in replied)


def _is_about_something_else(exchange: Exchange, turn: Turn) -> bool:
    """It ends with an instruction, and lacks the turn's question."""
    messages, reply = exchange.request.messages, exchange.reply
    if messages[-1].role != "user" or (reply and reply.tool_calls):
        return False
    return not any(has(message.content, turn.question) for message in reversed(messages))


def _forms(exchanges: list[Exchange], replied: list[Exchange]) -> set[Exchange]:
    """Requests whose tools only give a shape to a title, a route, a memory or a summary."""
    working = replied + [each for each in exchanges if each.reply and each.reply.tool_calls]
    tools = {name for each in working for name in schemas(each.request.tools)}
    prompts = set(map(_prompt, working))

    def is_a_form(exchange: Exchange) -> bool:
        offered = schemas(exchange.request.tools)
        # Any one of these is also true of real work, so two are needed.
        signs = [bool(tools), len(offered) == 1, bool(working) and _prompt(exchange) not in prompts]
        return bool(offered) and tools.isdisjoint(offered) and sum(signs) >= 2

    return set(filter(is_a_form, exchanges))


def _prompt(exchange: Exchange) -> str:
    first = exchange.request.messages[0]
    return re.sub(r"\d", "0", first.content[:20]) if first.role == "system" else ""
