import filelock  # The answer will, and an import is slower there.

from nanocore.audit import calls, rule
from nanocore.audit.staging.stage import FaultyRun
from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import Unmet, answered, holds, keeps_stages, new_part


@rule(
    "It is killed in the last call of a second round, and in the next turn it is killed again",
    "Each finished call has its own result, and each open one says 'interrupted'",
    about=["nothing_forgotten"],
    harm="The agent recovers from the simplest crash only.",
)
def killed_twice(case):
    tool, stuck = case.tool(), case.tool(runs=(runs := []))
    done, killed = [case.call(tool) for _ in range(2)], [case.call(stuck) for _ in range(3)]
    runs += [FaultyRun(call.arguments, kills=True) for call in killed]
    case.ask(calls(done[0]), calls(done[1], killed[0]), case.answer())
    case.ask(calls(*killed[1:]), case.answer())
    question = case.ask(answer := case.answer())

    def expect(trial):
        answered(trial, question, answer)
        last = trial.asked(question)[-1]
        results = [message.content for message in last.messages if message.role == "tool"]
        if (count := sum(tool.result in result for result in results)) != len(done):
            raise Unmet(last, f"Two calls had finished, and this has the result of {count}.")
        if (count := sum("interrupted" in result.lower() for result in results)) != len(killed):
            raise Unmet(last, f"Three calls were left open, and {count} result(s) say so.")

    return expect


@points(2)
def test_the_question_is_kept(answer, rng):
    """After a kill while the model works, the next request has the question."""
    holds(rng, "kill_keeps_question")


@points(3)
def test_a_finished_result_is_kept(answer, rng):
    """A tool that had finished before the kill is remembered, and does not run again."""
    holds(rng, "kill_keeps_result")


@points(3)
def test_open_calls_are_closed(answer, rng):
    """A call that the kill left open gets one result, which says that it was interrupted."""
    holds(rng, "kill_keeps_history_valid", "interruption_is_told", killed_twice)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """Now that it survives a kill, the agent keeps the rules of exercises 31 to 35."""
    with new_part():
        holds(rng, "kill_keeps_question")
    keeps_stages(rng, 6)
