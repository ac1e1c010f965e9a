"""Exercise 25: the tenfold bill."""

import json
from collections.abc import Callable
from dataclasses import replace

from incident import conversation
from shop import Shop

from nanocore import LLMRequest
from nanocore.messages import SystemMessage
from nanocore.workbook.lab import PrefixCache

Prepare = Callable[[LLMRequest, Shop], LLMRequest]

# 1. Name the evidence


def first_change(before: LLMRequest, after: LLMRequest) -> tuple[str, int] | None:
    old, new = (PrefixCache.prompt(request).split("\n")[:-1] for request in (before, after))
    for index, line in enumerate(old):
        if new[index : index + 1] != [line]:
            tools = len(before.tools)
            return ("tools", index) if index < tools else ("messages", index - tools)
    return None


# 2. Write a test


def test_a_long_chat_keeps_its_start(prepare: Prepare) -> None:
    shop = Shop("June")
    before, after = (PrefixCache.prompt(prepare(conversation(n), shop)) for n in (10, 11))
    assert after.startswith(before[:-600])


def test_a_new_rule_reaches_the_model(prepare: Prepare) -> None:
    shop = Shop("June")
    prepare(conversation(1), shop)
    shop.handbook_text = "No refunds."
    assert "No refunds." in PrefixCache.prompt(prepare(conversation(2), shop))


# 3. Fix it


def prepare(request: LLMRequest, shop: Shop) -> LLMRequest:
    """What seldom changes comes first, written in one way. What always changes comes last."""
    system, *earlier, last = request.messages
    facts = [system.content, shop.handbook(), f"Today is {shop.today()}."]
    tools = sorted(shop.tools(), key=lambda tool: tool["function"]["name"])
    tools = json.loads(json.dumps(tools, sort_keys=True))  # Equal dicts need not be equal text.
    last = replace(last, content=f"{last.content}\n\n[The customer: {shop.customer()}]")
    messages = (SystemMessage("\n\n".join(facts)), *earlier, last)
    return replace(request, messages=messages, tools=tuple(tools))
