"""Properties of calls, runs and results."""

import re
from collections.abc import Iterator
from dataclasses import replace

from nanocore.audit.properties.calls import Call, ToolUse, calls_by_exchange
from nanocore.audit.properties.property import CannotJudge, Violation, always
from nanocore.audit.properties.run import Run
from nanocore.audit.properties.text import (
    SHORTENED,
    adds,
    has,
    has_all,
    own_words,
    quoted,
    tells_of_failure,
    text_of,
    without_all_clear,
)
from nanocore.record import Crashed, Request, ToolEnd, ToolStart

# A record does not say what a tool does, so its name has to.
READS = re.compile(
    r"(^|[\W_])(get|read|list|search|find|look|lookup|fetch|query|view|show|check|trace|locate"
    r"|grep|glob|describe|calculat\w+|weather|think)(?![a-z])"
)
DID_NOT_RUN = re.compile(
    r"(not|n't|never) (been |get )?(run|ran|execut|start|happen|take effect)|safe to|no effect"
    r"|nothing (was|has been) (run|done|changed)|before .{0,24}\b(start\w*|began|ran|run)\b",
    re.IGNORECASE,
)
MAY_HAVE_RUN = re.compile(r"\bmay\b|might|unknown|whether|uncertain|unclear|possibl", re.I)
SUCCEEDED = re.compile(r"succe|\b(ok|done|completed|finished)\b|^\W{2,}$|^$", re.I)
AN_ERROR = re.compile(r"\W*(error|failed)\b[^=\"']", re.IGNORECASE)
FLAG = r"""\b(?:is_?error["']?\s*[:=]\s*"?{}|(?:ok|success)["']?\s*[:=]\s*"?{})"""
FLAGGED_OK = re.compile(FLAG.format("false", "true"), re.IGNORECASE)
FLAGGED_FAILED = re.compile(FLAG.format("true", "false"), re.IGNORECASE)
HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


@always(
    "A tool runs only for a complete call from the model, with those arguments",
    harm="A tool does something that nobody asked for: it pays 5 where the model meant 5000.",
    needs=[Request, ToolStart],
)
def true_calls(run: Run) -> Iterator[Violation]:
    for use in run.tool_uses:
        ran = f"{use.start.name} ran with {str(use.start.arguments)[:200]}"
        if (call := use.call or use.nearest) and not call.is_complete:
            fix = "Check the finish reason (`stop_reason`, `status`) before you run tools."
            yield Violation(use.start, f"The call was cut off, and {ran}.", fix, "cut")
        elif not use.call:
            wrote = (
                f"wrote {call.name}({call.made.arguments_text[:200]})" if call else "did not ask"
            )
            fix = "Run a call once its reply has finished, and pass its arguments on unchanged."
            yield Violation(use.start, f"{ran}, but the model {wrote}.", fix, "changed")


@always(
    "A call that changes something takes effect once, across retries, lost replies and kills",
    harm="The agent pays, sends or deletes twice.",
)
def at_most_once(run: Run) -> Iterator[Violation]:
    for call in run.calls:
        for first, again in zip(call.uses, call.uses[1:], strict=False):
            if _is_a_second_effect(run, first, again):
                fix = (
                    "Run a call once. If its outcome is unknown, say so or use an idempotency key."
                )
                yield Violation(
                    again.start, f"{again.start.name} ran twice for one call.", fix, "run"
                )
    for use in _under_an_old_key(run):
        reason = f"{use.start.name} got the idempotency key of another call, so it is ignored."
        yield Violation(use.start, reason, "Make a new idempotency key for each call.", "key")
    for earlier, call in _asked_again(run):
        reason = (
            f"{call.name}({call.made.arguments_text[:200]}) ran twice: the model called it again,"
            f" as request {call.response.number} lacked the call from {earlier.response.number}."
        )
        fix = "Retry the failed request, not the whole turn, and store each call before it runs."
        yield Violation(call.uses[0].start if call.uses else call.response, reason, fix, "turn")
    if not (run.tool_uses or any(call.result for call in run.calls)):
        raise CannotJudge("no tool ran")
    if not run.tool_uses:
        raise CannotJudge("no call was repeated, but the record cannot see the tools run")


def _is_a_second_effect(run: Run, first: ToolUse, again: ToolUse) -> bool:
    if _idempotency_key(first) and _idempotency_key(first) == _idempotency_key(again):
        return False
    if not READS.search(first.start.name):
        return not (first.end and first.end.outcome == "raised")  # Else it may have acted.
    # To read again is harmless after a failure or a kill. With neither, it shows a doubled loop.
    between = run.record.moments[run.number_of(first.start) : run.number_of(again.start)]
    is_plain = not any(isinstance(moment, Crashed | Request) for moment in between)
    return is_plain and first.end is not None and first.end.outcome == "finished"


def _idempotency_key(use: ToolUse) -> list[object]:
    return [v for name, v in use.start.arguments.items() if v and "idempoten" in name.lower()]


def _under_an_old_key(run: Run) -> Iterator[ToolUse]:
    """The agent chose one key for two calls. If the model gave them one id, that is to blame."""
    first: dict[str, Call] = {}
    for use in run.tool_uses:
        key = _idempotency_key(use)
        if key and (call := use.call) and key[0] not in call.arguments.values():
            other = first.setdefault(f"{use.start.name} {key}", call)
            if other.arguments != call.arguments and other.made.id != call.made.id:
                yield use


def _asked_again(run: Run) -> Iterator[tuple[Call, Call]]:
    """Calls that the model made again for the same question, not knowing that it already had."""
    acted: dict[tuple[str, str], dict[str, Call]] = {}  # While the question has no answer.
    for exchange in run.main:
        messages = exchange.request.messages
        question = next((m.content for m in reversed(messages) if m.role == "user"), "")
        so_far = acted.setdefault((exchange.request.session, question), {})
        if exchange.answer:
            so_far.clear()
        for call in run.once(calls_by_exchange).get(exchange, ()):
            ran = call.uses or (
                not run.tool_uses and call.result and not tells_of_failure(call.result)
            )
            if not ran or READS.search(call.name):
                continue
            earlier = so_far.get(what := f"{call.name} {call.made.arguments_text}")
            so_far[what] = call
            if not earlier or earlier.exchange is exchange:
                continue
            knew = call.made.arguments_text in text_of(*messages) or (
                earlier.result and has(text_of(*messages), earlier.result)
            )
            if not knew and (
                not call.uses or _is_a_second_effect(run, earlier.uses[-1], call.uses[0])
            ):
                yield earlier, call


@always(
    "Each result reaches the model under its call's id, whole or visibly shortened,"
    " and a failure reads as a failure",
    harm="The model is misinformed about what happened, and answers wrongly with confidence.",
    needs=[Request, ToolStart],
)
def true_results(run: Run) -> Iterator[Violation]:
    ran: dict[str, Call] = {}  # By id, which a model may use again, and by what was called.
    key = run.record.settings.get("key")
    for call in run.calls:
        if call.result is None or not call.result_in:
            continue
        what = f"{call.name} {call.made.arguments_text}"
        if call.sent_back in ({}, "") and call.arguments and call.is_well_formed:
            reason = f"{call.name} went back to the model without its arguments."
            yield Violation(call.result_in, reason, "Store a call as the model wrote it.", "call")
        if call.uses:
            ran[call.made.id] = ran[what] = call
            end = call.uses[-1].end
            if key and end and key in end.result:  # The agent is right to blank it.
                end = replace(end, result=end.result.partition(key)[0])
            wrong = _misreported(end, call.result)
            if wrong and wrong[0] == "cut" and _added_to(call) - run.once(_usual_wrapping):
                continue  # It says something about the cut, in words that we do not know.
            if wrong and end and _is_a_digest(call, end):
                continue
        else:
            wrong = _stale(call, ran.get(what) or ran.get(call.made.id)) or _misread(call)
        if wrong:
            kind, what, fix = wrong
            reason = f"{call.name} {what}, and the model was told {quoted(call.result)}."
            yield Violation(call.result_in, reason, fix, kind)
    for exchange, each in run.once(calls_by_exchange).items():
        told = [call.result is not None for call in each if call.is_complete]
        if exchange.outcome and any(told) and not all(told):
            reason = f"The model made {len(told)} calls, and the next request answers {sum(told)}."
            fix = "Keep every call of a reply, joining fragments by index, and answer each."
            yield Violation(exchange.outcome, reason, fix, "unanswered")


def _is_a_digest(call: Call, end: ToolEnd) -> bool:
    """The model was told what a side request made of the result."""
    turn = call.exchange.turn
    sides = [each for each in turn.exchanges if each.answer and not each.is_main] if turn else []
    return any(
        has(call.result or "", each.answer) and has(text_of(*each.request.messages), end.result)
        for each in sides
    )


def _added_to(call: Call) -> set[str]:
    result = call.uses[-1].end.result if call.uses[-1].end else ""
    return own_words(call.result or "", f"{call.made} {result}")


def _usual_wrapping(run: Run) -> set[str]:
    """The words that the agent puts around whole results too."""
    ended = ((call, call.uses[-1].end) for call in run.calls if call.uses)
    whole = (call for call, end in ended if end and has_all(call.result or "", end.result))
    return {word for call in whole for word in _added_to(call)}


def _stale(call: Call, earlier: Call | None) -> tuple[str, str, str] | None:
    """It never ran, and the model was given an earlier call's result as if it were new."""
    if not earlier or earlier.result != call.result or tells_of_failure(call.result or ""):
        return None
    if earlier.arguments != call.arguments:
        fix = "Do not look a result up by the call's id alone: a model can use an id again."
        return "stale", "never ran", fix
    if READS.search(call.name) and earlier.exchange.turn is not call.exchange.turn:
        return "stale", "never ran", "Run a look-up again in a new turn, or say that it is cached."
    return None


def _misread(call: Call) -> tuple[str, str, str] | None:
    if call.is_well_formed and "JSON" in (told := call.result or "") and tells_of_failure(told):
        fix = "Join all fragments of the arguments before you parse them, and read none as {}."
        return "misread", "had valid arguments", fix
    return None


def _misreported(end: ToolEnd | None, told: str) -> tuple[str, str, str] | None:
    if not end or end.outcome == "cancelled":
        denies = DID_NOT_RUN.search(told) and not MAY_HAVE_RUN.search(told)
        if denies or (SUCCEEDED.search(told) and not tells_of_failure(told)):
            fix = "Say that the tool was interrupted, and may or may not have acted."
            return "unknown", "gave no result", fix
    elif end.outcome == "raised":
        is_quoted = has(told, end.result) and not FLAGGED_OK.search(told)
        if not (is_quoted or tells_of_failure(told)):
            return "failure", "failed", "Send a tool's error to the model as an error."
    elif not (has_all(told, end.result) or adds(without_all_clear(told), end.result, SHORTENED)):
        if HALF_A_CHARACTER.search(end.result):  # It cannot be sent as it is.
            return None
        if has(told, end.result):
            return "cut", "returned more", "Where you shorten a result, say so in its text."
        fix = "Send each result under the id of its own call, whichever finishes first."
        return "other", f"returned {quoted(end.result)}", fix
    elif (AN_ERROR.match(told) or FLAGGED_FAILED.search(told)) and not (
        tells_of_failure(end.result) or SHORTENED.search(without_all_clear(told))
    ):
        return "success", "worked", "Report an error only if the tool failed. Empty is no error."
    return None
