"""The fake's count of tokens, with a cache by prefix."""

from nanocore.messages import UserMessage
from nanocore.providers.base import LLMRequest, Usage
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.workbook.lab import PrefixCache


async def cached(*requests):
    fake = FakeProvider(lambda request: "Yes.", count=PrefixCache().usage)
    return [(await fake.chat(request)).usage.cached_tokens for request in requests]


def asking(text, tools=(), model="m"):
    return LLMRequest(model, (UserMessage(text),), tools)


async def test_whole_blocks_of_a_start_that_was_seen_before_are_cached():
    text = "x" * 8000
    assert await cached(asking(text), asking(text + "y"), asking(text[:5000])) == [0, 1920, 1152]
    assert await cached(asking(text[:4000]), asking(text[:4000])) == [0, 0]  # Under the minimum.


async def test_a_change_at_the_start_in_the_tools_or_of_the_model_costs_the_whole_cache():
    text, tools = "x" * 8000, ({"name": "a"}, {"name": "b"})
    others = [asking("y" + text[1:], tools), asking(text, tools[::-1]), asking(text, tools, "n")]
    assert await cached(asking(text, tools), *others, asking(text, tools)) == [0, 0, 0, 0, 1920]


async def test_the_count_is_reported_as_a_providers_unless_the_script_has_its_own():
    fake = FakeProvider(["Four", Reply("a", usage=Usage(1, 2))], count=PrefixCache().usage)
    assert [(await fake.chat(asking("Hi."))).usage for _ in range(2)] == [Usage(8, 5), Usage(1, 2)]
