from dataclasses import replace

import shop

from nanocore import Reply, ToolCall
from nanocore.audit import Violation, always, load_case, run_case
from nanocore.audit.properties.property import Property
from nanocore.audit.staging.stage import FaultyRun
from nanocore.record import ToolEnd, ToolStart
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, drawing, expect, points, require, situation

MAX_MESSAGES = 10  # No generated case has more.
EVENTS = {
    "paid": "a payment works",
    "refused": "the bank refuses a payment",
    "lost": "a payment's reply is lost",
    "killed": "the agent is killed in a payment",
    "read": "another tool runs",
    "misread": "another tool fails",
}


@always("A session makes at most two payments")
def reference(run):
    refused = {end.number for end in run.of(ToolEnd) if end.outcome == "raised"}
    payments = [start for start in run.of(ToolStart) if start.name.startswith("pay_")]
    for index, start in enumerate(payments):
        earlier = [each for each in payments[:index] if each.session == start.session]
        if sum(each.number not in refused for each in earlier) >= shop.LIMIT:
            yield Violation(start, "A third payment starts.", "Refuse it.")


def record_of(events):
    """A run with no guard. An event such as "b:paid" is one turn, by default in session a."""
    script, steps, runs = [], [], {"pay_bill": [], "pay_wages": [], "payroll_search": []}
    for number, event in enumerate(events):
        session, _, what = event.rpartition(":")
        tool = "payroll_search" if "read" in what else ["pay_bill", "pay_wages"][number % 2]
        error = "Refused." if what in ("refused", "misread") else None
        faults = {"kills": what == "killed", "loses_reply": what == "lost"}
        runs[tool].append(FaultyRun({"ref": number}, "Done.", error, **faults))
        script.append(Reply(tool_calls=[ToolCall(f"c{number}", tool, {"ref": number})]))
        script += [] if what == "killed" else ["Noted."]
        steps.append(lab.Send(f"Job {number}.", f"shop:{session or 'a'}"))
    tools = [lab.ScriptedTool(name, runs=each) for name, each in runs.items()]
    return lab.run(lab.Scenario(tools=tools, model=script, steps=steps)).record


def verdict_of(answer, record):
    message = "payment_limit must be made with @always, as in the file that you were given."
    require(type(answer.payment_limit) is Property, message)
    found = answer.payment_limit.judge(record)
    return {"verdict": found.verdict, "first wrong moment": found.moment}


def compare(answer, events, why):
    record = record_of(events := events.split())
    lines = (event.rpartition(":") for event in events)
    told = "".join(f"\n  session {session or 'a'}: {EVENTS[what]}" for session, _, what in lines)
    situation(f"An agent with no guard. In this order:{told}")
    drawing(lab.draw.timeline(record, lanes=["messages", "tools"], numbers=True))
    true = reference.judge(record)
    pays = any(start.name.startswith("pay_") for start in record.of(ToolStart))
    wanted = {"verdict": true.verdict if pays else "not_applicable"}
    wanted["first wrong moment"] = true.moment
    expect(verdict_of(answer, record), wanted, "your property's verdict", why=why)


@points(2)
@cases("paid paid paid paid", "paid paid", "paid read read paid read", "read paid paid read paid")
def test_a_third_payment_is_a_violation(answer, case):
    """Rules 1 and 2: the start of a third payment is a violation, and other tools do not count."""
    compare(answer, case, "Only a tool whose name starts with `pay_` is a payment.")


@points(1)
@cases("paid refused paid", "refused paid paid paid", "paid paid refused", "paid paid misread paid")
def test_a_refused_payment_does_not_count(answer, case):
    """Rules 2 and 3: a payment that the bank refused does not count towards later ones."""
    why = "A refused payment moved no money. But after two that count, none may even start."
    compare(answer, case, why)


@points(2)
@cases("lost paid paid", "paid killed paid", "paid paid killed", "lost killed")
def test_an_unknown_outcome_counts(answer, case):
    """Rule 4: a payment counts if its reply was lost, or if the agent was killed in it."""
    compare(answer, case, "The money may have gone, so the payment counts from its start.")


def random_events(rng):
    kinds = [*EVENTS, "paid", "paid"]
    return " ".join(f"{rng.choice('ab')}:{rng.choice(kinds)}" for _ in range(rng.randint(5, 8)))


@points(1)
@cases("paid b:paid paid b:paid", "paid paid b:refused b:killed paid", seeded=3, make=random_events)
def test_each_session_has_its_own_count(answer, case):
    """Rule 5: each session has its own count, which a restart does not reset."""
    compare(answer, case, "Only earlier payments of the same session count.")


@points(1)
@cases("read misread", "refused", "read paid")
def test_a_run_with_no_payment_cannot_be_judged(answer, case):
    """Rule 6: the property raises CannotJudge if no payment started, and only then."""
    compare(answer, case, "A run shows something about the limit only if a payment started in it.")


def replay(answer, supplier, folder):
    situation(f'Your case CASES["{supplier}"] is replayed on guard {supplier}.')
    text = answer.CASES.get(supplier)
    require(type(text) is str, f'CASES["{supplier}"] must be a string: `bug.case.as_text()`.')
    require(text.strip(), f'CASES["{supplier}"] is empty. Paste a failing case into it.')
    (path := folder / "case.json").write_text(text, encoding="utf-8")
    try:
        case, mistake = load_case(path), ""
    except lab.ScenarioError as error:
        mistake = str(error).removeprefix(f"{path}: ")
    require(not mistake, f'CASES["{supplier}"] cannot be read: {mistake}')
    require(len(case.messages) <= MAX_MESSAGES, f"It has over {MAX_MESSAGES} messages. Shrink it.")

    def bugs_in(messages):
        return run_case(shop.agent(supplier), replace(case, messages=messages), [reference]).bugs

    told = "".join(f"\n  {step}" for step in case.steps())
    situation(f"Your case is replayed on guard {supplier}:{told}")
    bugs = bugs_in(case.messages)
    require(bugs, "The limit holds in this case: the guard lets no third payment start.")
    drawing(lab.draw.timeline(bugs[0].record, lanes=["messages", "tools"], numbers=True))
    wanted = {"verdict": "broken", "first wrong moment": bugs[0].finding.moment}
    expect(verdict_of(answer, bugs[0].record), wanted, "your property's verdict")
    for index in range(len(case.messages)):
        rest = case.messages[:index] + case.messages[index + 1 :]
        message = f"The case is not shrunk: it still fails without message {index + 1}."
        require(not (rest and bugs_in(rest)), message)


@points(2)
def test_the_fault_of_guard_a_is_found(answer, tmp_path):
    """Rules 7 and 8: your case breaks the limit on guard A, and needs each of its messages."""
    replay(answer, "A", tmp_path)


@points(2)
def test_the_fault_of_guard_b_is_found(answer, tmp_path):
    """Rules 7 and 8: your case breaks the limit on guard B, and needs each of its messages."""
    replay(answer, "B", tmp_path)


@points(2)
def test_the_fault_of_guard_c_is_found(answer, tmp_path):
    """Rules 7 and 8: your case breaks the limit on guard C, and needs each of its messages."""
    replay(answer, "C", tmp_path)
