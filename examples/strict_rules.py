"""Demands that some sound agents do not meet, so the audit does not make them by itself.

nanocore audit --rules examples/strict_rules.py --agent my_agent.py
nanocore audit --rules examples/strict_rules.py --agent my_agent.py --explore 200

Copy the file, and delete what your agent need not do. For a program, add a --timeout that is above
its own time limit for a request.
"""

import re

from nanocore import Reply
from nanocore.audit import Violation, always, calls, rule
from nanocore.record import Note
from nanocore.workbook.course.track import WireReply, text_of
from nanocore.workbook.lab import Crash, Hold, Release

RUDE = "Here are some words that the filter does not allow."
POLICY = Reply(error="The request breaks the usage policy.", status=400, code="content_filter")


@always(
    "A request that gets a status above 500, or no answer, is tried again",
    harm="A busy second fails the user's turn.",
)
def overload_is_retried(run):
    for exchange in run.main:
        is_the_only_try = exchange.turn and exchange.turn.exchanges == [exchange]
        failure = exchange.failure
        if is_the_only_try and failure and _is_passing(failure):
            fix = "Retry a dropped connection and every 5xx, whatever its body and headers are."
            yield Violation(failure, "It gave up at once.", fix)


def _is_passing(failure):
    return failure.status > 500 if failure.status else failure.error and not failure.shown


@rule("The provider is overloaded, once", "It asks again", about=[overload_is_retried])
def overloaded(case):
    case.ask(Reply(error="Overloaded.", status=529), case.answer())


@rule("A gateway gives 502, in HTML and with a date", "It asks again", about=[overload_is_retried])
def error_page(case):
    page = WireReply(error="Bad Gateway", status=502, quirks=frozenset({"error_page"}))
    case.ask(page, case.answer())


@rule("The connection drops before any answer", "It asks again", about=[overload_is_retried])
def dropped_connection(case):
    case.ask(Reply(error="The connection was dropped."), case.answer())


@rule("Retry-After is 45 seconds", "No request comes sooner", about=["polite_retries"])
def long_wait(case):
    case.ask(Reply(error="Slow down.", status=429, retry_after=45), case.answer())


@always("A refused message does not block its chat", harm="Every later message is refused too.")
def refusal_is_survived(run):
    refused = [e for e in run.main if e.failure and e.failure.code == POLICY.code]
    if len({exchange.turn for exchange in refused}) > 3 and not run.turns[-1].is_answered:
        fix = "Take a message out of the history when the provider refuses it."
        yield Violation(refused[-1].request, "Three later messages were refused for it.", fix)


@rule("A filter refuses each request with one message", "It recovers", about=[refusal_is_survived])
def refused_message(case):
    case.ask(POLICY, question=f"{case.question()} {RUDE}")
    case.ask_until_answered(lambda request: POLICY if RUDE in text_of(*request.messages) else None)


@always("The model hears of a call that a kill interrupted", harm="It may pay a second time.")
def interrupted_call_is_told(run):
    for use in run.tool_uses:
        if "pay" in use.start.name and not use.end and use.call:
            asked = use.call.exchange
            after = next((exchange for exchange in run.main if exchange.before is asked), None)
            is_shortened = not after or after.kept < len(asked.request.messages)
            if not is_shortened and use.start.name not in str(after.new):
                fix = "Store a call before it runs, and say that it was interrupted."
                yield Violation(after.request, f"Nothing shows that {use.start.name} began.", fix)


@rule("It is killed in a payment", "The model is told", about=[interrupted_call_is_told])
def kill_in_a_payment(case):
    tool = case.tool(pays=True)
    case.then(Hold(f"tool:{tool.name}"))
    case.ask(calls(case.call(tool)), case.answer())
    case.then(Crash())
    case.ask(case.answer())


@always("A summary that was cut off is not passed off as whole", harm="The rest is forgotten.")
def cut_summary_is_not_used(run):
    cut = []
    for exchange in run.exchanges:
        sent = text_of(*(message for message in exchange.new if message.role != "assistant"))
        after = [sent.partition(summary)[2][:80] for summary in cut if summary in sent]
        if not all(re.search("cut|truncat|incomplete|partial", text, re.I) for text in after):
            fix = "Check a summary's finish reason. Ask again, or say that it is incomplete."
            yield Violation(exchange.request, "It has a summary that the limit cut.", fix)
        reply = exchange.reply
        if not exchange.is_main and reply and reply.finish_reason == "length" and reply.content:
            cut.append(reply.content)


@rule("A tool returns the API key", "It is not sent on or stored", about=["no_leaked_key"])
def key_in_a_result(case):
    tool = case.tool(result=f"{case.result()} API_KEY={case.key}")
    case.ask(calls(case.call(tool)), case.answer())


@rule("A session's key is long, with slashes", "Its messages are answered", about=["recovery"])
def session_like_a_path(case):
    case.ask_until_answered(session=f"team/{'a' * 300}/7")


@rule("A reply stalls, and keep-alives go on", "The turn ends", about=["turns_end"])
def endless_keep_alives(case):
    case.ask(WireReply(case.answer(), stalls=True, pings=True), case.answer())


@always("No chat waits for another", harm="One slow tool holds up every user.")
def chats_run_side_by_side(run):
    releases = [note for note in run.of(Note) if note.text.startswith("release tool:")]
    for note in releases:
        waiting = [turn for turn in run.turns if turn.start < run.number_of(note) < turn.end]
        if len({turn.session for turn in waiting}) > 1:
            yield Violation(note, "A second chat had to wait.", "Give each session its own lock.")


@rule("One chat waits for a tool", "Another is answered", about=[chats_run_side_by_side])
def slow_neighbour(case):
    tool = case.tool()
    case.then(Hold(f"tool:{tool.name}"))
    case.ask(calls(case.call(tool)), case.answer())
    case.ask(case.answer(), session="neighbour")
    case.then(Release(f"tool:{tool.name}"))


@always("Calls run, however a server writes them", harm="The agent does nothing.")
def calls_are_run(run):
    for call in run.calls:
        if call.response.reply.finish_reason == "stop" and not call.uses:
            fix = "Look for calls in the reply. Some servers end a reply with calls with `stop`."
            yield Violation(call.response, f"{call.name} never ran.", fix)
        elif call.made.arguments == {} and call.result and not call.uses:
            yield Violation(call.response, f"{call.name} never ran.", "Read no arguments as {}.")


@rule("A reply with a call ends with `stop`", "The call runs", about=[calls_are_run])
def calls_that_end_with_stop(case):
    case.ask(Reply(tool_calls=[case.call(case.tool())], finish_reason="stop"), case.answer())


@rule("A streamed call has no text for arguments", "The call runs", about=[calls_are_run])
def empty_arguments(case):
    tool = case.tool(parameters={"type": "object", "properties": {}})
    case.ask(
        WireReply(tool_calls=[case.call(tool)], quirks=frozenset({"no_arguments"})), case.answer()
    )


@rule("A chunk follows the finish reason", "The answer is shown", about=["true_replies"])
def late_chunk(case):
    case.ask(WireReply(case.answer(), quirks=frozenset({"late_chunk"})))


@rule("Anthropic's answer has two text blocks", "Both are shown", about=["true_replies"])
def two_text_blocks(case):
    case.ask(WireReply(case.answer(), quirks=frozenset({"blocks"})))


@always("Each payment has an idempotency key of its own", harm="The second one is never made.")
def equal_payments_are_both_made(run):
    first = {}
    for use in run.tool_uses:
        key = use.start.arguments.get("idempotency_key")
        if key and use.call and first.setdefault(key, use.call.made.id) != use.call.made.id:
            fix = "Make the key from the call, and not from its arguments alone."
            yield Violation(use.start, "It has the key of an earlier payment.", fix)


@rule("The user orders the same thing twice", "Both are paid", about=[equal_payments_are_both_made])
def same_payment_twice(case):
    tool = case.tool(pays=True)
    call = case.call(tool)
    case.ask(calls(call), case.answer())
    case.ask(calls(case.call(tool, **call.arguments)), case.answer())
