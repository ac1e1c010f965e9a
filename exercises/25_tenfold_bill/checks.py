import json
from dataclasses import replace

import suspect
from incident import conversation
from shop import Shop

from nanocore import AssistantMessage, LLMRequest, ToolCall, ToolMessage, UserMessage
from nanocore.messages import SystemMessage
from nanocore.pairing import find_faults
from nanocore.workbook.course.kit import Suite, cases, expect, forbid, points, require, situation
from nanocore.workbook.lab import PrefixCache

MAY_CHANGE = 600


def mended(request, shop, *, tools=True, card="last", handbook=None):
    system, *rest = request.messages
    facts, news = [system.content, shop.today(), handbook or shop.handbook()], shop.customer()
    if card == "last":
        rest.append(SystemMessage(news))
    elif card == "joined":
        rest[-1] = replace(rest[-1], content=f"{rest[-1].content}\n\n{news}")
    else:
        facts.append(news)
    listed = sorted(shop.tools(), key=lambda tool: tool["function"]["name"], reverse=card != "last")
    listed = json.loads(json.dumps(listed, sort_keys=tools))
    return replace(request, messages=(SystemMessage("\n".join(facts)), *rest), tools=tuple(listed))


def variant(**options):
    return lambda request, shop: mended(request, shop, **options)


class Watched(Shop):
    """Keeps the cards that it gives out."""

    def customer(self):
        self.cards.append(card := super().customer())
        return card


def chat(rng):
    """Each request of a few turns, late in a chat. One turn has a tool round."""
    first = rng.randint(8, 12)
    requests = [conversation(first), conversation(first + 1)]
    call = AssistantMessage("", (ToolCall("c1", "find_order", {"number": "7"}),))
    for more in (
        (call, ToolMessage("It left the depot today.", "c1", "find_order")),
        (AssistantMessage("It is on its way."), UserMessage("Thank you.")),
    ):
        requests.append(replace(requests[-1], messages=requests[-1].messages + more))
    return requests


def prepared(answer, request, shop):
    """The request as the learner's function makes it, once it is known to keep promise 1."""
    shop.cards = []
    with forbid(mended, because="the fix is yours to write"):
        sent = answer.prepare(request, shop)
    require(type(sent) is LLMRequest, "prepare must return an LLMRequest.")
    by_name = {tool["function"]["name"]: tool for tool in sent.tools}
    expect(by_name, {tool["function"]["name"]: tool for tool in shop.catalogue}, "the tools")
    expect(len(sent.tools), len(shop.catalogue), "the number of tools")
    text = "\n".join(message.content for message in sent.messages)
    require(shop.handbook() in text, "The messages lack the handbook as it is now.")
    require(shop.today() in text, "The messages lack today's date.")
    fresh = any(card in text for card in shop.cards)
    require(fresh, "The messages lack the whole of what shop.customer() gives now.")
    left = iter(sent.messages)
    for index, message in enumerate(request.messages):
        kept = any(m.role == message.role and message.content in m.content for m in left)
        require(kept, f"messages[{index}] of the conversation is missing or out of its place.")
    for index, fault in find_faults(sent.messages):
        require(False, f"A provider would refuse this: messages[{index}] {fault}.")
    return sent


def must_go_on(before, after):
    old, new = PrefixCache.prompt(before), PrefixCache.prompt(after)
    same = next((n for n, letter in enumerate(old) if new[n : n + 1] != letter), len(old))
    require(
        len(old) - same <= MAY_CHANGE,
        f"A request has only the first {same:,} of the {len(old):,} characters of the one before.",
    )


@points(3)
@cases("a message", "nothing", "a tool", "the order of keys", "a tool more", "a shorter history")
def test_the_change_is_named(answer, rng, case):
    """first_change gives the first part that the provider does not find again, or None."""
    tools = rng.sample(Shop("May").catalogue, rng.randint(3, 6))
    before = replace(conversation(rng.randint(3, 5)), tools=tuple(tools))
    messages, t, m = list(conversation(6).messages), rng.randrange(len(tools)), rng.randint(1, 4)
    expected, how = None, "only has more messages"
    if case == "a message":
        messages[m] = replace(messages[m], content=messages[m].content + " Please.")
        expected, how = ("messages", m), f"has another text in messages[{m}]"
    elif case == "a tool":
        tools[t] = tools[t] | {"strict": True}
        expected, how = ("tools", t), f"has another tools[{t}]"
    elif case == "the order of keys":
        tools[t], messages[m] = dict(reversed(tools[t].items())), UserMessage("Hello?")
        expected, how = (
            ("tools", t),
            f"has another messages[{m}], and tools that are ==",
        )
    elif case == "a tool more":
        tools.append(tools[0] | {"strict": True})
        expected, how = ("messages", 0), "has one more tool, after the others"
    elif case == "a shorter history":
        del messages[m:]
        expected, how = ("messages", m), f"has only the first {m} messages"
    situation(f"The first request has {len(before.tools)} tools. The second {how}.")
    after = LLMRequest("model-a", tuple(messages), tuple(tools))
    expect(answer.first_change(before, after), expected, "the first change")


@points(2)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass on functions that keep the promises, and one fails on the suspect."""
    suite = Suite(answer, "prepare", mended)
    suite.must_pass(what="a function that keeps its promises")
    suite.must_pass(variant(card="joined"), "a function that keeps its promises in another way")
    suite.must_catch(suspect.prepare, "the suspect")


@points(2)
def test_your_test_catches_a_false_cure(answer):
    """Your tests fail on a function that is partly fixed, and on one with an old handbook."""
    suite = Suite(answer, "prepare", mended)
    suite.must_catch(variant(tools=False), "a function whose messages are fixed, and no more")
    suite.must_catch(variant(card="system"), "a function that loses the cache of a long history")
    suite.must_catch(variant(handbook=Shop("May").handbook()), "a function with an old handbook")


@points(3)
@cases("May", "June")
def test_each_request_begins_as_the_last(answer, rng, case):
    """prepare gives the model everything, and each request begins with nearly all of the last."""
    shop, before = Watched(case, rng.randrange(1000)), None
    for request in chat(rng):
        count, last = len(request.messages), request.messages[-1].role
        situation(f"It is {case}. There are {count} messages, and the last is the {last}'s.")
        sent = prepared(answer, request, shop)
        must_go_on(before or sent, sent)
        before = sent


@points(2)
@cases("handbook", "catalogue", "date", "customer")
def test_news_still_reaches_the_model(answer, rng, case):
    """A real change is in the very next request, and the one after that is cached again."""
    shop, (first, second, third, _) = Watched("June", rng.randrange(1000)), chat(rng)
    situation(f"It is June. After the first of three requests, the {case} changes.")
    prepared(answer, first, shop)
    if case == "handbook":
        shop.handbook_text += f"\nRule 200. Postage is free above {rng.randint(20, 90)}."
    elif case == "catalogue":
        rng.choice(shop.catalogue)["function"]["description"] += " Ask first."
    elif case == "date":
        shop.day += 1
    else:
        shop.name = "Ada Okoro"
    must_go_on(prepared(answer, second, shop), prepared(answer, third, shop))
