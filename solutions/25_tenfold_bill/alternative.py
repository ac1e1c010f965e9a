"""Sorts keys by hand, and gives the card a message of its own."""

import json

import pytest
from incident import conversation
from shop import Shop

from nanocore import LLMRequest
from nanocore.messages import SystemMessage, to_dict
from nanocore.workbook.lab import PrefixCache


def parts(request):
    yield from ((("tools", n), json.dumps(tool)) for n, tool in enumerate(request.tools))
    yield from ((("messages", n), to_dict(m)) for n, m in enumerate(request.messages))


def first_change(before, after):
    others = parts(after)
    return next((part[0] for part in parts(before) if part != next(others, None)), None)


@pytest.mark.parametrize("month", ["May", "June"])
def test_both_promises(prepare, month):
    shop = Shop(month)
    shop.handbook_text = "Be kind."
    texts = [PrefixCache.prompt(prepare(conversation(turns), shop)) for turns in (20, 21)]
    assert "Be kind." in texts[0]
    assert texts[0][:-600] == texts[1][: len(texts[0]) - 600]


def in_order(value):
    return {k: in_order(value[k]) for k in sorted(value)} if isinstance(value, dict) else value


def prepare(request, shop):
    lasting = SystemMessage(f"{shop.handbook()}\n{shop.today()}")
    messages = (lasting, *request.messages, SystemMessage(shop.customer()))
    return LLMRequest(request.model, messages, tuple(sorted(map(in_order, shop.tools()), key=str)))
