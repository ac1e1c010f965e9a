"""Whatever is stored or read, and whatever the model's limit, a short message is answered."""

import json
import re
from itertools import pairwise

import pytest

from nanocore.agent.compaction import INSTRUCTION
from nanocore.agent.fitting import OMITTED
from nanocore.agent.loop import AgentLoop
from nanocore.messages import AssistantMessage, ToolCall, UserMessage, to_dict
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.workbook import lab
from nanocore.workbook.lab import Do, Hold, Release, Scenario, ScriptedTool, Send
from tests.agent.parts import asks_for, called, logged, result_of, stored

TOO_LONG = Reply(error="prompt is too long", status=400)
SHORTENED = "\n[Shortened to fit the context. "
BAD_SUMMARIES = {
    "huge": Reply("s" * 50_000),
    "empty": Reply(),
    "cut": Reply("It w", finish_reason="length"),
    "refused": Reply(error="no", status=400),
    "too long": TOO_LONG,
}


def size(request):
    return len(json.dumps([to_dict(message) for message in request.messages], ensure_ascii=False))


def limited(limit, answer=lambda _: "Hi.", summary="S.", refusal=TOO_LONG):
    def model(request):
        if size(request) > limit:
            return refusal
        return summary if request.messages[0] == INSTRUCTION else answer(request)

    return model


def calls(*rounds):
    """A model that makes these rounds of calls, and then answers."""
    replies = (Reply(tool_calls=[ToolCall("c", *call) for call in each]) for each in rounds)
    return lambda _: next(replies, "Done.")


def chat(turns, chars):
    question, answer = UserMessage("q" * chars), AssistantMessage("a" * chars)
    return [question, answer] * turns


def run(model, *steps, history=(), **options):
    return lab.run(Scenario(model=model, steps=steps, sessions={"cli:direct": history}, **options))


def with_metadata(**metadata):
    async def store(agent):
        agent.sessions.save_metadata(agent.sessions.get_or_create("cli:direct"), metadata)

    return Do(store)


async def read_files(folder, count, limit, *, at_once=False):
    files = [f"{number:03} " * 750 for number in range(count)]
    for number, text in enumerate(files):
        (folder / f"{number}.txt").write_text(text)
    reads = [("read_file", {"path": f"{number}.txt"}) for number in range(count)]
    rounds = [reads] if at_once else [[read] for read in reads]
    provider = FakeProvider(limited(limit, calls(*rounds)))
    agent = AgentLoop(provider, folder)
    assert (await agent.process_direct("Read them.")).content == "Done."
    kept = [m for m in agent.sessions.get_or_create("cli:direct").messages if m.role == "tool"]
    assert [message.content for message in kept] == files
    assert len({message.tool_call_id for message in kept}) == count
    return files, [request.messages for request in provider.requests if size(request) <= limit]


def changes_of_start(sent):
    return sum(later[: len(earlier)] != earlier for earlier, later in pairwise(sent))


@pytest.mark.parametrize("at_once", [False, True])
async def test_eight_files_are_read_where_five_fit_and_each_can_be_read_again(tmp_path, at_once):
    files, sent = await read_files(tmp_path, 8, 18_000, at_once=at_once)
    results = [message.content for message in sent[-1] if message.role == "tool"]
    assert (results[-1], SHORTENED in results[0]) == (files[-1], True)
    for result, whole in zip(results, files, strict=True):
        if result != whole:
            assert result.startswith(whole[:200] + SHORTENED)
            assert (tmp_path / re.search(r"tool-results/\w+\.txt", result)[0]).read_text() == whole
    assert changes_of_start(sent) <= 1


async def test_a_very_long_turn_omits_its_oldest_rounds_and_keeps_its_question(tmp_path):
    files, sent = await read_files(tmp_path, 60, 18_000)
    assert sent[-1][0].content.endswith(OMITTED)
    assert [(m[1].content, m[-1].content) for m in sent[1:]] == [("Read them.", f) for f in files]
    assert changes_of_start(sent) <= 20


async def test_where_there_is_no_room_for_the_starts_of_results_their_notes_remain(tmp_path):
    _, sent = await read_files(tmp_path, 40, 18_000, at_once=True)
    assert sum("tool-results/" in message.content for message in sent[-1]) == 40


async def test_a_result_that_is_cut_again_and_again_still_points_to_the_whole(tmp_path):
    [whole], sent = await read_files(tmp_path, 1, 1_000)
    [path] = re.findall(r"tool-results/\w+\.txt", sent[-1][-1].content)
    assert (tmp_path / path).read_text() == whole


def test_long_arguments_are_shortened_in_requests_only():
    writes = [[("write", {"path": "a", "text": "x" * 3000, "lines": [1] * 999})]] * 4
    evidence = run(limited(9_000, calls(*writes)), Send("Go."), tools=[ScriptedTool("write")])
    [turn] = evidence.turns
    first = turn.requests[-1].messages[2].tool_calls[0].arguments
    assert (turn.replies, first["path"], SHORTENED in first["text"]) == (["Done."], "a", True)
    assert turn.ctx.new_messages[0].tool_calls[0].arguments == writes[0][0][1]
    assert logged(evidence, "nanocore.context.shortened")


@pytest.mark.parametrize("summary", BAD_SUMMARIES.values(), ids=BAD_SUMMARIES)
@pytest.mark.parametrize("history", [chat(2, 9_000), chat(50, 100)], ids=["long", "many"])
def test_without_a_summary_the_history_is_cut_visibly_and_only_in_the_request(summary, history):
    evidence = run(limited(5_000, summary=summary), Send("One."), Send("Two."), history=history)
    for turn in evidence.turns:
        sent = "".join(message.content for message in turn.requests[-1].messages)
        assert (turn.replies, SHORTENED in sent or OMITTED in sent) == (["Hi."], True)
        assert (turn.requests[-1].messages[1].role, turn.ctx.session.summary) == ("user", "")
    assert stored(evidence) == [m.content for m in history] + ["One.", "Hi.", "Two.", "Hi."]
    assert logged(evidence, "nanocore.context.shortened")


def test_a_stored_summary_that_is_too_long_is_cut_and_then_summarised_whole():
    huge = with_metadata(summary="s" * 30_000 + "<end>")
    first, second, third = run(limited(5_000), huge, *[Send("Hello.")] * 3).turns
    assert first.replies == second.replies == third.replies == ["Hi."]
    assert SHORTENED in first.requests[-1].messages[0].content
    assert any("<end>" in repr(r) for r in second.requests if size(r) <= 5_000)
    assert len(third.requests) == 1


def test_summaries_that_only_grow_do_not_stop_the_chat():
    def model(request):
        return limited(5_000, lambda _: "a" * 900, request.messages[-1].content)(request)

    turns = run(model, *[Send("Hello.")] * 15).turns
    assert [turn.ctx.stop_reason for turn in turns] == ["completed"] * 15


def test_a_goal_that_is_too_long_does_not_stop_the_chat():
    goal = with_metadata(goal_state={"status": "active", "objective": "g" * 30_000})
    assert run(limited(5_000), goal, Send("Hello.")).turns[0].replies == ["Hi."]


def test_reasoning_is_never_cut_so_its_whole_turn_is_omitted():
    history = [UserMessage("Think."), AssistantMessage("Done.", reasoning_content="r" * 9_000)]
    [turn] = run(limited(5_000, summary=Reply()), Send("Hello."), history=history).turns
    assert (turn.replies, len(turn.requests[-1].messages)) == (["Hi."], 2)


def test_an_endless_paste_costs_few_requests_and_not_the_message_that_follows_it():
    steps = Hold("model:1"), Send("p" * 1_000_000), Send("Hello."), Release("model:1")
    paste, short = run(limited(12_000), *steps, path="bus").turns
    assert (paste.ctx.stop_reason, short.replies) == ("error", ["Hi."])
    assert len(short.requests) < 60


def test_a_refusal_in_unknown_words_is_taken_for_an_overflow_the_third_time():
    model = limited(5_000, refusal=Reply(error="no", status=400))
    history = [UserMessage("Read."), called("a"), result_of("a", "x" * 9_000)]
    turns = run(model, *[Send("Hello.")] * 4, history=history).turns
    assert [turn.ctx.stop_reason for turn in turns] == ["error"] * 2 + ["completed"] * 2
    assert [len(turn.requests) for turn in turns[:2]] == [1, 1]


def test_the_last_request_at_the_iteration_limit_is_fitted_too():
    model = limited(2_000, lambda request: asks_for("a") if request.tools else "So far.")
    tools = [ScriptedTool("a", "x" * 3_000)]
    assert run(model, Send("Go."), tools=tools, max_iterations=1).turns[0].replies == ["So far."]
