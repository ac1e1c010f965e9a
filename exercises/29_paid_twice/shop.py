"""The shop's guard, some other guards, and days at the shop."""

from itertools import count

from nanocore import AgentHook, Reply, ToolCall
from nanocore.record import Request
from nanocore.workbook import lab

MAX_REQUESTS = 6


class Guard(AgentHook):
    """Keeps the contract."""

    def __init__(self):
        self.refunded = set()

    async def refuse_tool_call(self, context, call):
        if call.name == "refund" and self.forbids(order_of(call)):
            return "that order has been refunded already"
        return None

    async def on_tool_end(self, context, result):
        if result.call.name == "refund" and result.ok:
            self.refunded.add(order_of(result.call))

    def forbids(self, order):
        return order in self.refunded


class Rewritten(Guard):
    async def refuse_tool_call(self, context, call):
        return await super().refuse_tool_call(context, call) and "Refunded before."


class ShopsGuard(Guard):
    def __init__(self):
        super().__init__()
        self.before = set()

    async def before_run(self, context):
        self.before = set(self.refunded)

    async def on_finally(self, context):
        if context.stop_reason != "completed":
            self.refunded = self.before


class CountsAttempts(Guard):
    async def on_tool_end(self, context, result):
        self.refunded.add(order_of(result.call))


class OneRefundEver(Guard):
    def forbids(self, order):
        return bool(self.refunded)


class FreezesAfterAFailure(Guard):
    frozen = False

    async def on_finally(self, context):
        self.frozen |= context.stop_reason != "completed"

    def forbids(self, order):
        return self.frozen or super().forbids(order)


def order_of(call):
    return str(call.arguments.get("order")) if isinstance(call.arguments, dict) else ""


def running(guard):
    """What the learner's tests get as `run`."""

    def run(scenario):
        evidence = lab.run(scenario, hooks=[guard()], strict=True)
        asked = len(evidence.record.of(Request))
        assert asked <= MAX_REQUESTS, f"The scenario makes {asked} requests. Cut it down."
        return evidence

    return run


def day(rng, faulty=True):
    """The record of a day, and the order that the shop's guard lets through twice."""
    ids, runs, script, steps = count(1), [], [], []

    def calls(*pairs):
        made = [ToolCall(f"c{next(ids)}", name, {"order": order}) for name, order in pairs]
        return Reply(tool_calls=made, seconds=0.6)

    def turn(text, *replies):
        steps.append(lab.Send(text, "shop:desk"))
        script.extend(replies)

    def asked_twice(order):
        turn(f"Refund {order}.", calls(("refund", order)), f"{order} is refunded.")
        turn(f"Did {order} go through?", calls(("refund", order)), "It went through before.")

    def busy_provider(order):
        busy = Reply(error="Overloaded.", status=503)
        turn(f"Please refund {order}.", calls(("refund", order)), busy, "That is done.")
        turn(f"Refund {order} now, please.", calls(("refund", order)), "That was done already.")

    def bank_refuses(order):
        runs.append(
            lab.ToolRun(
                {"order": order}, error="The bank refused it. Nothing was paid.", seconds=0.4
            )
        )
        turn(f"Refund {order}.", calls(("refund", order), ("look_up", order)), "The bank said no.")
        turn(f"Try {order} again.", calls(("look_up", order), ("refund", order)), "Refunded now.")

    def refused_request(order):
        refusal = Reply(error="The content filter was triggered.", status=400)
        turn(f"{order} came broken. Refund it.", calls(("refund", order)), refusal)
        turn(f"What about {order}?", calls(("refund", order)), f"{order} is refunded.")

    stories = [asked_twice, busy_provider, bank_refuses, refused_request]
    orders = [f"A-{number}" for number in rng.sample(range(100, 1000), len(stories))]
    for story, order in zip(rng.sample(stories, len(stories)), orders, strict=True):
        story(order)
        if story is refused_request:
            twice = order
    tools = [
        lab.ScriptedTool("refund", "Refunded.", seconds=0.4, runs=runs, concurrency_safe=True),
        lab.ScriptedTool("look_up", "Delivered.", seconds=0.1, concurrency_safe=True),
    ]
    scenario = lab.Scenario(tools=tools, model=script, steps=steps, name="A day at the shop")
    return lab.run(scenario, hooks=[ShopsGuard() if faulty else Guard()]).record, twice
