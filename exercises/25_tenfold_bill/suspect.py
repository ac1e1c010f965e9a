"""The function as the shop runs it. Leave this as it is, and fix the copy in your own file."""

from dataclasses import replace

from shop import Shop

from nanocore import LLMRequest
from nanocore.messages import SystemMessage


def prepare(request: LLMRequest, shop: Shop) -> LLMRequest:
    """Add the shop's tools, and what the model must know."""
    system, *rest = request.messages
    facts = [system.content, f"Today is {shop.today()}.", shop.customer(), shop.handbook()]
    tools = sorted(shop.tools(), key=lambda tool: tool["function"]["name"])
    messages = (SystemMessage("\n\n".join(facts)), *rest)
    return replace(request, messages=messages, tools=tuple(tools))
