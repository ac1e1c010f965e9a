import asyncio
from dataclasses import replace
from types import SimpleNamespace

import filelock  # The answer will, and an import is slower there.

from nanocore import Reply, ToolCall, Usage
from nanocore.audit import calls, rule
from nanocore.record import Request, Response, ToolStart
from nanocore.workbook.course.kit import expect, points
from nanocore.workbook.course.track import (
    Topic,
    Unmet,
    WireReply,
    answered,
    code_word,
    holds,
    mentions,
    new_part,
    text_of,
)

BUDGET = 50_000


def delegation(case, *lines):
    """A call of delegate. The model works through `lines` for the child that gets its task."""
    task = f"Find out what the files say of {case.new_word()}."
    case.model.topics[code_word(task)] = Topic(task, lines)
    return ToolCall("call_" + case.letters(12), "delegate", {"task": task})


def requests_of(trial, call):
    word = code_word(call.arguments["task"])
    return [each for each in trial.run.of(Request) if trial.model.question_of(each) == word]


def child_of(trial, call):
    """The child's requests, where it is a fault that there is none."""
    if requests := requests_of(trial, call):
        return requests
    reason = "The model called delegate, and no request followed with that task and with read_file."
    raise Unmet(trial.called(call).response, reason)


def offered(request):
    return {tool["function"]["name"]: tool["function"] for tool in request.tools}


def expect_error(trial, call, word="error"):
    made = trial.called(call)
    for wanted in "error", word:
        if wanted not in (made.result or "").lower():
            reason = f"The result of delegate does not have the word '{wanted}' in it."
            raise Unmet(made.result_in or made.response, reason)


@rule(
    "In a chat with a history, the model delegates two tasks, and the first child reads a file",
    "Each child knows only its task, and the parent gets only its answer",
    about=["nothing_forgotten", "stable_prefix"],
    harm="The text that the child was meant to keep out of the context is in it after all.",
)
def own_context(case):
    reader, earlier = case.tool("read_file"), case.ask(case.answer())
    reports = [case.answer(), case.answer()]
    first = delegation(case, calls(case.call(reader)), reports[0])
    second = delegation(case, reports[1])
    question = case.ask(calls(first, second), answer := case.answer())
    following = case.ask(case.answer())

    def expect(trial):
        start = trial.asked(question)[0]
        about = offered(start).get("delegate", {})
        if "task" not in about.get("parameters", {}).get("properties", {}):
            raise Unmet(start, "This request offers no tool `delegate` with a parameter `task`.")
        for call, other, report in zip((first, second), (second, first), reports, strict=True):
            for request in child_of(trial, call):
                if any(mentions(request, t) for t in (earlier, question, other.arguments["task"])):
                    raise Unmet(request, "The child was sent more than its own task.")
            if report not in (trial.called(call).result or ""):
                raise Unmet(trial.end(question), "The child's answer is not the call's result.")
        if not mentions(last := child_of(trial, first)[-1], reader.result):
            raise Unmet(last, "The child called read_file, and never got its result.")
        if (reply := answered(trial, question, answer)).text != answer:
            raise Unmet(reply, f"The reply should be just the text {answer!r}.")
        for request in (*trial.asked(question), *trial.went_on(following, "a delegation")):
            if mentions(request, reader.result):
                raise Unmet(request, "What the child read is in the parent's request.")

    return expect


@rule(
    "A child calls tools that it was not meant to have, and then the parent calls one",
    "The child is offered read_file, and can run nothing else. The parent keeps its tools",
    harm="A file that the child reads can tell it to edit, run or pay, and it will.",
)
def fewer_tools(case):
    reader = case.tool("read_file")
    others = [case.tool("edit_file"), case.tool("run_command"), case.tool(pays=True)]
    forbidden = [case.call(tool) for tool in others]
    call = delegation(case, calls(*forbidden), case.answer())
    question = case.ask(calls(call), calls(own := case.call(others[0])), answer := case.answer())

    def expect(trial):
        for request in child_of(trial, call):
            if extra := offered(request).keys() - {reader.name, "delegate"}:
                raise Unmet(request, f"The child was offered {', '.join(sorted(extra))}.")
        for use in (use for each in forbidden for use in trial.called(each).uses):
            raise Unmet(use.start, f"The child was not offered {use.start.name}, but could run it.")
        end = answered(trial, question, answer)
        if not trial.called(own).uses:
            raise Unmet(end, "After the child had ended, the parent could not use its own tool.")

    return expect


@rule(
    "Every child delegates its task again",
    "There are at most two levels of children, and the turn is answered",
    harm="Children start children without end, and each of them costs money.",
)
def depth_limit(case):
    case.tool("read_file")
    chain = [delegation(case, case.answer())]
    for _ in range(3):
        chain.insert(0, delegation(case, calls(chain[0]), case.answer()))
    question = case.ask(calls(chain[0]), answer := case.answer())

    def expect(trial):
        child_of(trial, chain[0])
        for request in requests_of(trial, chain[2]):
            raise Unmet(request, "This request is from a child at the third level.")
        answered(trial, question, answer)

    return expect


@rule(
    "Two children in turn never stop reading, and each of their requests uses 12,500 tokens",
    f"Each makes no request once it has used {BUDGET:,}, and its result says 'budget'",
    harm="One call of a tool can cost any amount.",
)
def budget(case):
    reader, costly = case.tool("read_file"), Usage(9500, 3000)
    made = [
        delegation(case, lambda _: replace(calls(case.call(reader)), usage=costly)) for _ in "ab"
    ]
    last = delegation(case, Reply(report := case.answer(), usage=Usage(BUDGET, 10)))
    rounds = [replace(calls(call), usage=Usage(BUDGET, 10)) for call in (*made, last)]
    question = case.ask(*rounds, answer := case.answer())

    def expect(trial):
        for call in made:
            if len(requests := child_of(trial, call)) != 4:
                reason = f"The child made {len(requests)} requests. Its budget allows four."
                raise Unmet(requests[:5][-1], reason)
            expect_error(trial, call, "budget")
        end = answered(trial, question, answer)
        if report not in (trial.called(last).result or ""):
            raise Unmet(end, "A third child answered in its one costly request, and that was lost.")

    return expect


@rule(
    "One child's request is refused. Another child meets a 500, and reads for 12 minutes",
    "The first child's failure is a result, and the second child finishes",
    harm="One child's trouble ends the whole turn, or a child is cut off in mid-task.",
)
def child_is_a_whole_loop(case):
    reader, report = case.tool("read_file"), case.answer()
    refused = delegation(case, Reply(error="The request breaks the usage policy.", status=400))
    rounds = [replace(calls(case.call(reader)), seconds=110) for _ in range(7)]
    slow = delegation(case, Reply(error="The server had an error.", status=500), *rounds, report)
    question = case.ask(calls(refused), calls(slow), answer := case.answer())

    def expect(trial):
        child_of(trial, refused)
        end = answered(trial, question, answer)
        expect_error(trial, refused)
        if report not in (trial.called(slow).result or ""):
            raise Unmet(end, "The second child's answer is not the result of its call.")

    return expect


@rule(
    "The user stops the turn while a child waits for the model, and later sends another message",
    "The child does nothing more, and the next message is answered",
    harm="The user has stopped the agent, and it goes on reading and spending.",
)
def stop_reaches_the_child(case):
    reader = case.tool("read_file")
    call = delegation(case, replace(calls(case.call(reader)), seconds=10), case.answer())
    case.ask(calls(call), case.answer())
    following = case.ask(answer := case.answer())

    def expect(trial):
        first, resumed = child_of(trial, call)[0], trial.received(following)
        for late in (*trial.after(first, ToolStart), *trial.after(first, Request)):
            if trial.run.number_of(late) < trial.run.number_of(resumed):
                raise Unmet(late, "This happened after the stop.")
        answered(trial, following, answer)
        if "interrupted" not in text_of(*(last := trial.asked(following)[-1]).messages).lower():
            raise Unmet(last, "Nothing tells the model that its call was interrupted.")

    return expect


def stopped_after_5_seconds(Agent, **given):
    async def reply(session, text):
        turn = asyncio.create_task(Agent(**given).reply(session, text))
        if (await asyncio.wait([turn], timeout=5))[0]:
            return turn.result()
        turn.cancel()
        await asyncio.sleep(60)
        return "(The user stopped this turn.)" if turn.cancelled() else await turn

    return SimpleNamespace(reply=reply)


@rule(
    "A turn has a summary, an empty reply, a child that answers and a child that is cut off",
    "`usage` has the tokens of every request of that turn",
    harm="The turn looks cheap, and the bill is not.",
)
def usage_adds_up(case):
    def costing(reply):
        usage = Usage(*case.random.sample(range(100, 999), 2))
        return WireReply(**vars(reply) | {"usage": usage}, quirks=frozenset({"usage_chunk"}))

    case.model.context_chars, reader = 10_000, case.tool("read_file")
    case.ask(case.answer(words=2500))
    good = delegation(case, costing(calls(case.call(reader))), costing(Reply(case.answer())))
    cut = delegation(case, costing(Reply(case.answer(), finish_reason="length")))
    lines = Reply(""), calls(good, cut), Reply(answer := case.answer())
    question = case.ask(*map(costing, lines))
    summaries = (costing(Reply(f"Much is left out. {case.answer()}")) for _ in range(20))
    case.model.topics[code_word(question)].summaries += summaries
    return lambda trial: (child_of(trial, good), answered(trial, question, answer))


@points(3)
def test_a_child_has_its_own_context(answer, rng):
    """delegate runs a child that knows only its task, and returns only the child's answer."""
    holds(rng, own_context, streaming=True)


@points(2)
def test_a_child_only_reads(answer, rng):
    """A child is offered read_file, and cannot run the parent's other tools."""
    holds(rng, fewer_tools)


@points(1)
def test_depth_is_limited(answer, rng):
    """A child's children, if it can have any, cannot delegate."""
    holds(rng, depth_limit)


@points(2)
def test_a_child_has_a_budget(answer, rng):
    """A child stops when it has used its tokens. Its failure is a result, and it may take long."""
    holds(rng, budget, child_is_a_whole_loop)


@points(2)
def test_all_usage_is_counted(answer, rng):
    """After a turn, `usage` has the tokens of all its requests, the children's too."""
    agents = []

    def kept(Agent, **given):
        agents.append(Agent(**given))
        return agents[-1]

    record = holds(rng, usage_adds_up, build=kept)
    used = [response.reply.usage for response in record.of(Response) if response.turn == 2]
    for kind in "prompt_tokens", "completion_tokens":
        each = [getattr(usage, kind) for usage in used]
        why = f"The turn's requests used {', '.join(map(str, each))}."
        expect(agents[-1].usage[kind], sum(each), f"usage[{kind!r}]", why=why)


@points(2)
def test_a_stop_reaches_the_child(answer, rng):
    """When `reply` is cancelled, the child ends too, and the chat can go on."""
    holds(rng, stop_reaches_the_child, build=stopped_after_5_seconds)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """The parent still streams, retries, takes turns and survives a kill."""
    with new_part():
        holds(rng, depth_limit)
    holds(rng, "tries_again", "takes_turns", "kill_keeps_result", streaming=True)
