"""The model-and-tool loop: ask the model, run the tools it wants, and ask again.

One request and the tools that it asks for are an *iteration*. A run ends when the model answers
without asking for a tool and nothing else is waiting.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nanocore import log
from nanocore.agent.run import UNFINISHED, AgentRunResult, AgentRunSpec, RunState
from nanocore.clock import SYSTEM_CLOCK, Clock, ms_since
from nanocore.errors import NanocoreError
from nanocore.messages import AssistantMessage, Message, ToolCall, UserMessage
from nanocore.pairing import call_ids, with_unique_ids
from nanocore.providers.base import Delta, LLMProvider, LLMRequest, LLMResponse, ProviderError
from nanocore.providers.retry import chat_with_retry
from nanocore.security.secrets import redact
from nanocore.tools.base import ToolResult
from nanocore.tools.oversize import shorten
from nanocore.tools.registry import ToolRegistry

MAX_CONTINUATIONS = 3

# These go into one request only. They are not the user's words, so they are never stored.
CONTINUE = UserMessage("Your reply was cut off. Go on from exactly where it ended.")
ANSWER_NOW = UserMessage("Answer the user now, in plain text, from what you have so far.")

NO_ANSWER = "The model gave no answer. Please ask again."
OUT_OF_ITERATIONS = "I reached the limit on tool rounds before I could finish."
MODEL_FAILED = "[No reply: the request to the model failed.]"


class AgentRunner:
    def __init__(self, provider: LLMProvider, clock: Clock = SYSTEM_CLOCK) -> None:
        self._provider = provider
        self._clock = clock

    async def run(self, spec: AgentRunSpec) -> AgentRunResult:
        """Iterate until there is a result. A failed model or tool is a result, not an exception."""
        run = RunState(spec)
        try:
            await run.hooks.call("before_run")
            result = await self._iterate(run) or await self._stop_at_limit(run)
            run.context.final_content = result.final_content
            run.context.stop_reason = result.stop_reason
            await run.hooks.call("after_run")
            return result
        except BaseException as failure:
            run.context.stop_reason = "error" if isinstance(failure, Exception) else "cancelled"
            if isinstance(failure, asyncio.CancelledError):
                with suppress(NanocoreError):  # A full disk must not turn a stop into a failure.
                    run.keep_unfinished()
            raise
        finally:
            await run.hooks.call("on_finally")

    async def _iterate(self, run: RunState) -> AgentRunResult | None:
        """Return the result, or None if the iterations ran out first."""
        context = run.context
        for iteration in range(run.spec.settings.max_iterations):
            context.iteration, context.response, context.tool_results = iteration, None, []
            await run.hooks.call("before_iteration")
            try:
                result = await self._iteration(run)
            except ProviderError as error:
                result = await self._give_up(run, error)
            await run.hooks.call("after_iteration")
            if result:
                return result
        return None

    async def _iteration(self, run: RunState) -> AgentRunResult | None:
        """Ask once and act on the reply. None means that another iteration is needed."""
        response = await self._request_model(run)
        if response.wants_tools:
            await self._use_tools(run, response)
            return None
        if not response.content.strip():
            return await self._recover_from_empty(run)
        if response.finish_reason == "length" and run.cut_replies < MAX_CONTINUATIONS:
            run.cut_replies += 1
            run.pieces.append(response.content)
            await self._end_stream(run, resuming=True)
            return None
        return await self._answer(run, response, streamed=run.spec.streaming)

    # Asking the model

    async def _request_model(self, run: RunState, *, text_only: bool = False) -> LLMResponse:
        """Send the conversation. With `text_only`, offer no tools and insist on an answer."""
        messages: list[Message] = list(run.messages)
        for piece in run.pieces:
            messages += [AssistantMessage(piece), CONTINUE]
        if text_only:
            request = LLMRequest(run.spec.model, (*messages, ANSWER_NOW))
        else:
            request = LLMRequest(run.spec.model, tuple(messages), run.spec.tools.definitions())

        async def on_delta(delta: Delta) -> None:
            callback = "on_stream" if delta.kind == "text" else "on_reasoning"
            run.shown += delta.content if delta.kind == "text" else ""
            await run.hooks.call(callback, delta.content)

        on_retry = partial(run.hooks.call, "on_retry")
        stream = on_delta if run.spec.streaming and not text_only else None
        try:
            response = await chat_with_retry(self._provider, request, stream, on_retry, self._clock)
        except ProviderError as error:
            if await run.make_room(error):
                return await self._request_model(run, text_only=text_only)
            raise
        if response.finish_reason == "content_filter":  # Its text is only the start of a reply.
            raise ProviderError("a content filter stopped the reply. Try other words.", 400)
        is_cut = response.finish_reason == "length" and bool(response.content.strip())
        if is_cut and (text_only or run.cut_replies == MAX_CONTINUATIONS):  # No more will come.
            response = replace(response, content=response.content + UNFINISHED)
            if stream:
                await stream(Delta("text", UNFINISHED))
        run.shown = ""
        if response.tool_calls:
            used = call_ids(run.messages + run.new_messages)  # Omitted calls count too.
            response = replace(response, tool_calls=with_unique_ids(response.tool_calls, used))
        run.context.response = response
        run.context.usage += response.usage
        return response

    def _add_reply(self, run: RunState, response: LLMResponse) -> AssistantMessage:
        """Add the model's message, joined to any cut-off pieces that came before it."""
        if run.pieces:
            response = replace(response, content="".join([*run.pieces, response.content]))
            run.pieces.clear()
        message = response.message
        run.add(message)
        return message

    async def _end_stream(self, run: RunState, *, resuming: bool) -> None:
        if run.spec.streaming:
            await run.hooks.call("on_stream_end", resuming)

    # Running tools

    async def _use_tools(self, run: RunState, response: LLMResponse) -> None:
        await self._end_stream(run, resuming=True)
        self._add_reply(run, response)
        await run.hooks.call("before_execute_tools")
        results = run.context.tool_results
        for batch in self._partition_tool_batches(run.spec.tools, response.tool_calls):
            results += await self._run_batch(run, batch)
        # Results join the conversation in the order of their calls, however they finished.
        for result in results:
            run.add(result.message, checkpointed=True)
        run.tools_used += [result.call.name for result in results if result.ok]
        run.empty_replies = run.cut_replies = 0
        if any(result.ok for result in results):
            run.reminders = 0
        run.inject()  # Not earlier: nothing may come between a call and its result.

    @staticmethod
    def _partition_tool_batches(
        tools: ToolRegistry, calls: Sequence[ToolCall]
    ) -> list[list[ToolCall]]:
        """Neighbouring safe calls share a batch. Any other call is a batch of its own."""
        batches: list[list[ToolCall]] = []
        previous_was_safe = False
        for call in calls:
            tool = tools.get(call.name)
            safe = tool is not None and tool.concurrency_safe
            if safe and previous_was_safe:
                batches[-1].append(call)
            else:
                batches.append([call])
            previous_was_safe = safe
        return batches

    async def _run_batch(self, run: RunState, batch: list[ToolCall]) -> list[ToolResult]:
        if len(batch) == 1:
            return [await self._run_tool(run, batch[0])]
        tasks = [asyncio.create_task(self._run_tool(run, call)) for call in batch]
        # Wait for all even if one raises, so that no tool outlives its turn.
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    async def _run_tool(self, run: RunState, call: ToolCall) -> ToolResult:
        spec, started = run.spec, self._clock.monotonic()
        call = spec.tools.prepare(call)  # A guard must judge 250, if that is what "250" becomes.
        with log.with_context("nanocore.tool.call_id", call.id):
            report = f"Tool call: {call.name}({redact(call.arguments_text)[:200]})"
            log.info("nanocore.tool.started", report, tool=call.name, arguments=call.arguments)
            await run.hooks.call("on_tool_start", call)
            if reasons := [r for r in await run.hooks.call("refuse_tool_call", call) if r]:
                result = ToolResult(call, f"Error: {reasons[0]}", ok=False)
            else:
                result = await spec.tools.execute(call, spec.settings.tool_timeout_s)
            content = shorten(result.content, spec.settings.max_tool_result_chars, spec.workspace)
            result = replace(result, content=content)
            spec.checkpoint(result.message)  # At once: the tool has acted, and may not act twice.
            log.log(
                "nanocore.tool.finished",
                tool=call.name,
                ok=result.ok,
                duration_ms=ms_since(self._clock, started),
                result=content,
            )
            await run.hooks.call("on_tool_end", result)
        return result

    # Ending

    async def _answer(
        self, run: RunState, response: LLMResponse, *, streamed: bool
    ) -> AgentRunResult | None:
        """The model has answered. That ends the run, unless a message or a goal is waiting."""
        answer = self._add_reply(run, replace(response, tool_calls=())).content
        if run.inject():
            if run.spec.streaming and not streamed:  # A streaming screen shows only deltas.
                await run.hooks.call("on_stream", response.content)
            await self._end_stream(run, resuming=True)
            await run.spec.deliver(answer)
            return None
        if run.remind():
            await self._end_stream(run, resuming=True)
            return None
        await self._end_stream(run, resuming=False)
        return run.result(answer, "completed", streamed=streamed)

    async def _recover_from_empty(self, run: RunState) -> AgentRunResult | None:
        """Ask the same again, then insist. An empty message is never stored: it is invalid."""
        run.empty_replies += 1
        log.warn("nanocore.model.empty", f"Empty reply number {run.empty_replies}")
        await self._end_stream(run, resuming=True)
        if run.empty_replies == 1:
            return None
        response = await self._request_model(run, text_only=True)
        if response.content.strip() or run.pieces:
            ending = response if response.content.strip() else LLMResponse(UNFINISHED)
            return await self._answer(run, ending, streamed=False)
        if run.inject():
            return None
        run.add(AssistantMessage(NO_ANSWER))
        return run.result(NO_ANSWER, "empty_final_response", streamed=False)

    async def _give_up(self, run: RunState, error: ProviderError) -> AgentRunResult | None:
        """The user is told the error. The history gets a short note, as it will be replayed."""
        log.error("nanocore.run.failed", f"The model request failed: {error}")
        begun = run.keep_unfinished()
        injected = not error.is_overflow and run.inject()  # There is no room for more.
        await self._end_stream(run, resuming=injected)
        if injected:
            return None
        if not begun:
            run.add(AssistantMessage(MODEL_FAILED))
        unseen = "" if run.spec.streaming else begun
        report = f"{unseen}\n\nThe model request failed: {error}".lstrip()
        return run.result(report, "error", streamed=False)

    async def _stop_at_limit(self, run: RunState) -> AgentRunResult:
        """Give the model one last request, without tools, to say how far it got."""
        log.warn("nanocore.run.limit", f"Reached {run.spec.settings.max_iterations} iterations")
        run.inject()
        try:
            response = await self._request_model(run, text_only=True)
        except ProviderError:
            response = LLMResponse()
        if response.tool_calls or not response.content.strip():
            response = LLMResponse(UNFINISHED if run.pieces else OUT_OF_ITERATIONS)
        answer = self._add_reply(run, response).content
        if run.spec.streaming:
            await run.hooks.call("on_stream", response.content)
        await self._end_stream(run, resuming=False)
        return run.result(answer, "max_iterations", streamed=run.spec.streaming)
