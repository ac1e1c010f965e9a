"""Replays one chat on the real runtime, in May and in June. Run this file to see the evidence."""

import sys

import suspect
from shop import Shop

from nanocore import AssistantMessage, FakeProvider, LLMRequest, UserMessage
from nanocore.messages import SystemMessage
from nanocore.workbook import lab
from nanocore.workbook.lab import draw

TURNS = 24
CACHED_PRICE = 1 / 20
QUESTION = "I have a question about item {} of my order. Can it still be changed?"
ANSWER = "Yes, it can. I have noted that, and you will get a mail about it. Is there anything else?"


def conversation(turns: int) -> LLMRequest:
    """What the runtime would hand to `prepare` in the last of this many turns."""
    messages = [SystemMessage("You are a helpful assistant.")]
    for number in range(1, turns + 1):
        messages += [UserMessage(QUESTION.format(number)), AssistantMessage(ANSWER)]
    return LLMRequest("model-a", tuple(messages[:-1]))


class ShopProvider(FakeProvider):
    """A provider that caches, with `prepare` in front of it."""

    def __init__(self, prepare, shop: Shop) -> None:
        super().__init__(lambda request: ANSWER, count=lab.PrefixCache().usage)
        self._prepare, self._shop = prepare, shop

    async def chat(self, request, on_delta=None):
        return await super().chat(self._prepare(request, self._shop), on_delta)


def play(month: str, prepare=suspect.prepare):
    """The requests that the provider got in one chat, and the usage that it reported for each."""
    provider = ShopProvider(prepare, Shop(month))
    steps = [lab.Send(QUESTION.format(number)) for number in range(1, TURNS + 1)]
    evidence = lab.run(lab.Scenario(steps=steps), provider=provider)
    return provider.requests, [turn.ctx.usage for turn in evidence.turns]


def bill(month: str) -> draw.View:
    _, usages = play(month)
    rows = []
    for number, usage in enumerate(usages, 1):
        cost = usage.prompt_tokens - usage.cached_tokens * (1 - CACHED_PRICE)
        rows.append([number, usage.prompt_tokens, usage.cached_tokens, round(cost)])
    total = ["all", *(sum(row[column] for row in rows) for column in (1, 2, 3))]
    columns = ["request", "prompt tokens", "cached", "cost, in full-price tokens"]
    return draw.table(month, columns, [*rows[:4], ["..."] * 4, rows[-1], total])


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            print(bill("May"), bill("June"), sep="\n")
        case ["May" | "June" as month, n] if n.isdecimal() and 1 <= int(n) <= TURNS:
            print(lab.PrefixCache.prompt(play(month)[0][int(n) - 1]), end="")
        case _:
            sys.exit(f"Give nothing, or May or June and a request's number from 1 to {TURNS}.")
