"""Exercise 25: the tenfold bill. README.md has the task."""

import json
from collections.abc import Callable
from dataclasses import replace

from incident import conversation
from shop import Shop

from nanocore import LLMRequest, UserMessage
from nanocore.messages import SystemMessage
from nanocore.workbook.lab import PrefixCache

Prepare = Callable[[LLMRequest, Shop], LLMRequest]

# 1. Name the evidence


def first_change(before: LLMRequest, after: LLMRequest) -> tuple[str, int] | None:
    """The first part of `before` that the provider does not find again in `after`."""
    raise NotImplementedError


# 2. Write a test


def test_the_requests(prepare: Prepare) -> None:
    """Passes on a function that keeps its promises, and fails on the suspect."""
    raise NotImplementedError


# 3. Fix it


def prepare(request: LLMRequest, shop: Shop) -> LLMRequest:
    """Add the shop's tools, and what the model must know."""
    system, *rest = request.messages
    facts = [system.content, f"Today is {shop.today()}.", shop.customer(), shop.handbook()]
    tools = sorted(shop.tools(), key=lambda tool: tool["function"]["name"])
    messages = (SystemMessage("\n\n".join(facts)), *rest)
    return replace(request, messages=messages, tools=tuple(tools))
