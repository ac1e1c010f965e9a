"""The runners that your tests are run on. Reading on spoils the exercise.

Each is the real runner, with something changed on its way in or out.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from nanocore import AgentHook, AssistantMessage, LLMRequest, ProviderError, Usage, UserMessage
from nanocore.agent.run import AgentRunResult
from nanocore.agent.runner import ANSWER_NOW, MODEL_FAILED, OUT_OF_ITERATIONS, AgentRunner
from nanocore.tools.registry import ToolRegistry


class Runner:
    """What a test gets, whichever runner is inside."""

    def __init__(self, run):
        self.run = run


class Relay:
    def __init__(self, provider, change):
        self.provider, self.change, self.usages = provider, change, []

    async def chat(self, request, on_delta=None):
        response = await self.provider.chat(self.change(request), on_delta)
        self.usages.append(response.usage)
        return response


class Registry(ToolRegistry):
    def __init__(self, tools, execute):
        super().__init__(map(tools.get, tools.names))
        self.changed = execute

    async def execute(self, call, timeout_s=None):
        plain = super().execute
        return await self.changed(lambda call: plain(call, timeout_s), call)


def variant(
    *,
    spec=lambda spec: spec,
    request=lambda request, spec: request,
    execute=lambda execute, call: execute(call),
    result=lambda result, usages: result,
):
    """A `make_runner` that changes the spec, each request, each tool's run or the result."""

    def make_runner(provider):
        async def run(given):
            relay = Relay(provider, lambda sent: request(sent, given))
            changed = replace(spec(given), tools=Registry(given.tools, execute))
            return result(await AgentRunner(relay).run(changed), relay.usages)

        return Runner(run)

    return make_runner


def sending(change):
    return variant(request=lambda sent, _: replace(sent, messages=tuple(change(sent.messages))))


def ending(stop_reason, change):
    """A runner that changes the fields of a result with this stop reason."""
    return variant(
        result=lambda r, _: replace(r, **change(r)) if r.stop_reason == stop_reason else r
    )


def failures(**changes):
    async def execute(execute, call):
        result = await execute(call)
        return result if result.ok else replace(result, **changes)

    return variant(execute=execute)


real = variant()

# A harmless rewrite

WORDING = {
    ANSWER_NOW: UserMessage("That is enough tools. Sum up."),
    AssistantMessage(MODEL_FAILED): AssistantMessage("(Unanswered.)"),
    AssistantMessage(OUT_OF_ITERATIONS): AssistantMessage("I ran out of rounds."),
}


def reword(messages):
    return [next((new for old, new in WORDING.items() if old == m), m) for m in messages]


async def reword_failure(execute, call):
    result = await execute(call)
    reason = result.content.removeprefix("Error: ")
    return result if result.ok else replace(result, content=f"That went wrong ({reason}).")


def reword_result(result, usages):
    added = reword(result.new_messages)
    text = f"Sorry. {result.final_content}" if result.stop_reason == "error" else added[-1].content
    return replace(result, final_content=text, messages=reword(result.messages), new_messages=added)


rewritten = variant(
    request=lambda sent, _: replace(sent, messages=tuple(reword(sent.messages))),
    execute=reword_failure,
    result=reword_result,
)

# Faults


def idle(provider):
    async def run(spec):
        return AgentRunResult("", "error", [], [], [], Usage(), streamed=False)

    return Runner(run)


def asks_again(provider):
    async def run(spec):
        result = await AgentRunner(provider).run(spec)
        if result.stop_reason == "completed":
            with suppress(ProviderError):
                await provider.chat(LLMRequest(spec.model, (*result.messages, ANSWER_NOW)))
        return result

    return Runner(run)


def all_remarks(result):
    said = [m.content for m in result.new_messages if m.role == "assistant" and m.content]
    return {"final_content": " ".join(said)}


async def twice(execute, call):
    await execute(call)
    return await execute(call)


async def without_arguments(execute, call):
    return replace(await execute(replace(call, arguments={})), call=call)


def each_round(change):
    def changed(messages):
        for is_result, group in groupby(messages, lambda message: message.role == "tool"):
            neighbours = list(group)
            yield from change(neighbours) if is_result else neighbours

    return sending(changed)


def swapped(results):
    pairs = zip(results, reversed(results), strict=True)
    return [replace(result, content=other.content) for result, other in pairs]


def last_round_only(messages):
    starts = [n for n, message in enumerate(messages) if getattr(message, "tool_calls", ())]
    return messages[: starts[0]] + messages[starts[-1] :] if starts else messages


class SkipAfterFailure(AgentHook):
    async def refuse_tool_call(self, context, call):
        return "skipped" if any(not result.ok for result in context.tool_results) else None


def last_usage(result, usages):
    return replace(result, usage=usages[-1]) if usages and usages[-1].total_tokens else result


def one_more_iteration(spec):
    limit = spec.settings.max_iterations + 1
    return replace(spec, settings=replace(spec.settings, max_iterations=limit))


def raise_it(result):
    raise ProviderError(result.final_content, 400)


def store_it(result):
    return {"new_messages": [*result.new_messages[:-1], AssistantMessage(result.final_content)]}


FAULTS = {
    1: {
        "asks the model once more after its answer": asks_again,
        "puts what the model said in earlier rounds into final_content": ending(
            "completed", all_remarks
        ),
        "says that an answered run ended in an error": ending(
            "completed", lambda _: {"stop_reason": "error"}
        ),
    },
    2: {
        "runs each tool twice": variant(execute=twice),
        "gives a tool no arguments": variant(execute=without_arguments),
    },
    3: {
        "sends a round's results in the wrong order": each_round(reversed),
        "sends one call's output under another's id": each_round(swapped),
        "leaves earlier rounds out of a request": sending(last_round_only),
    },
    4: {
        "keeps the exception's message from the model": failures(content="Error"),
        "counts a failed call as used": failures(ok=True),
        "skips the calls that follow a failed one": variant(
            spec=lambda spec: replace(spec, hooks=[*spec.hooks, SkipAfterFailure()])
        ),
    },
    5: {
        "puts the initial messages into new_messages": ending(
            "completed", lambda r: {"new_messages": r.messages}
        ),
        "leaves the rounds out of new_messages": ending(
            "completed", lambda r: {"new_messages": r.new_messages[-1:]}
        ),
    },
    6: {
        "reports only the last request's usage": variant(result=last_usage),
        "loses the count of cached tokens": variant(
            result=lambda r, _: replace(r, usage=replace(r.usage, cached_tokens=0))
        ),
    },
    7: {
        "allows one iteration too many": variant(spec=one_more_iteration),
        "still offers tools in the last request": variant(
            request=lambda sent, spec: replace(sent, tools=spec.tools.definitions())
        ),
        "says that a run at the limit is completed": ending(
            "max_iterations", lambda _: {"stop_reason": "completed"}
        ),
    },
    8: {
        "raises when a request is refused": ending("error", raise_it),
        "says that a refused run is completed": ending(
            "error", lambda _: {"stop_reason": "completed"}
        ),
        "stores the error's message": ending("error", store_it),
        "keeps the error's message out of final_content": ending(
            "error", lambda _: {"final_content": "Sorry."}
        ),
    },
}
