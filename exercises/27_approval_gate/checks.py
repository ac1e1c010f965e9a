import asyncio
import inspect
import json

from nanocore import AgentHook, Tool, ToolCall
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, points, require, situation
from nanocore.workbook.lab import Crash, Do, Reply, Send

PEOPLE = ["Ada", "Bo", "Cyrus", "Dee", "Émile", "Fen"]
GUARDED = ("pay", "refund")


class Action(Tool):
    description = "Act on the account."
    concurrency_safe = True

    def __init__(self, name, office):
        self.name, self._office = name, office

    async def execute(self, **arguments):
        self._office.ran.append([self.name, arguments])
        if self._office.stalled:
            await asyncio.Event().wait()
        return "Done."


class Office(AgentHook):
    """The runtime with the learner's hook, made anew at each start, and the person who decides.

    Most methods return a step. The story so far is the situation of any failure.
    """

    def __init__(self, answer, folder, patience=None):
        self._make = lambda: answer.Approvals(folder, set(GUARDED), patience)
        self.patience, self.stalled = patience, False
        self.ran, self.ids, self.verdicts = [], [], []
        self._story, self._errors, self._calls = [], [], []
        for name in vars(AgentHook):
            if not name.startswith("_"):
                setattr(self, name, self._relay(name))

    def play(self, *steps):
        flat = [one for step in steps for one in (step if isinstance(step, list) else [step])]
        scenario = lab.Scenario(model=self._model, steps=flat, path="bus")
        tools = [Action(name, self) for name in ("pay", "refund", "balance")]
        lab.run(scenario, hooks=[self], tools=tools, setup=self._start)

    def asks(self, *calls, session="lab:a"):
        said = " and ".join(f"{name} {json.dumps(a, ensure_ascii=False)}" for name, a in calls)
        made = [ToolCall(f"c{n}", *call) for n, call in enumerate(calls, 1)]
        note = self._step(f"In {session} the model calls {said}.", lambda: self._calls.append(made))
        return [note, Send("Go.", session)]

    def decides(self, number, allow):
        """Decide on the request that was the `number`th to be listed."""
        words = f"The person says {'yes' if allow else 'no'} to request {number}."
        return self._step(words, lambda: self.gate.decide(self.ids[number - 1], allow))

    def is_turned_away(self, number=None):
        """With no number, the id is one that was never listed."""

        def attempt():
            try:
                self.gate.decide(self.ids[number - 1] if number else "no-such-id", True)
            except KeyError:
                return
            require(False, "decide should have raised KeyError: that request is not pending.")

        which = f"request {number}, which is over" if number else "an id that nobody was given"
        return self._step(f"The person says yes to {which}.", attempt)

    def restarts(self):
        return [self._step("The process is killed, and starts again."), Crash()]

    def stalls(self):
        words = "From now on, a tool that has acted is slow to return."
        return self._step(words, lambda: setattr(self, "stalled", True))

    def waits(self):
        return self._step(f"The patience is {self.patience} seconds, and nobody answers.")

    def stops(self):
        return [self._step("The user sends /stop."), Send("/stop", "lab:a")]

    def has(self, pending=(), ran=()):
        """`pending` has (number, call) or (number, call, session) for each request."""

        def compare():
            expect(self.ran, [list(call) for call in ran], "the calls that have run")
            listed = self.gate.pending()
            fine = type(listed) is list and all(type(request) is dict for request in listed)
            require(fine, "pending() must return a list of dicts.")
            rest = [{k: v for k, v in request.items() if k != "id"} for request in listed]
            expect(rest, [request(*each[1:]) for each in pending], "pending(), ids aside")
            for (number, *_), id in zip(pending, (r.get("id") for r in listed), strict=True):
                require(type(id) is str, f"A request's id must be a string, not {id!r}.")
                if number > len(self.ids):
                    require(id not in self.ids, f"Request {number} has a used id again: {id!r}.")
                    self.ids.append(id)
                expect(id, self.ids[number - 1], f"the id of request {number}")

        return self._step("", compare)

    def gave(self, *verdicts):
        what = "what refuse_tool_call has returned, and after how long"
        return self._step("", lambda: expect(self.verdicts, list(verdicts), what))

    def _step(self, words, action=lambda: None):
        def step(agent):
            if self._errors:
                raise self._errors[0]
            self._story += [f"\n  {words}"] if words else []
            situation("pay and refund are guarded. So far:" + "".join(self._story))
            action()

        return Do(step)

    def _start(self, agent):
        self.gate = self._make()

    def _model(self, request):
        return Reply(tool_calls=self._calls.pop()) if self._calls else "That is all."

    def _relay(self, name):
        async def call(context, *arguments):
            now = asyncio.get_running_loop().time
            started, callback = now(), getattr(self.gate, name)
            try:
                require(inspect.iscoroutinefunction(callback), f"{name} must be an `async def`.")
                result = await callback(context, *arguments)
            except Exception as error:
                self._errors.append(error)
                raise
            if name == "refuse_tool_call":
                verdict = "a reason" if type(result) is str and result else result
                self.verdicts.append([verdict, round(now() - started)])
            return result

        return call


def request(call, session="lab:a"):
    return {"session": session, "tool": call[0], "arguments": call[1]}


def payments(rng, count):
    return [("pay", {"to": to, "amount": rng.randint(5, 90)}) for to in rng.sample(PEOPLE, count)]


@points(2)
@cases(True, False)
def test_a_guarded_call_waits_for_its_decision(answer, rng, case, tmp_path):
    """Rule 1: a guarded call is listed and waits. It runs after a yes, and not after a no."""
    office, (pay,), look = Office(answer, tmp_path), payments(rng, 1), ("balance", {})
    office.play(
        office.asks(look),
        office.has(ran=[look]),
        office.asks(pay),
        office.has(pending=[(1, pay)], ran=[look]),
        office.decides(1, case),
        office.has(ran=[look, pay] if case else [look]),
        office.gave([None, 0], [None if case else "a reason", 0]),
    )


@points(2)
@cases("different", "equal")
def test_each_call_has_its_own_request(answer, rng, case, tmp_path):
    """Rule 2: calls that wait at the same time are decided one by one."""
    office, (a, b) = Office(answer, tmp_path), payments(rng, 2)
    b = a if case == "equal" else b
    office.play(
        office.asks(a, b),
        office.asks(a, session="lab:b"),
        office.has(pending=[(1, a), (2, b), (3, a, "lab:b")]),
        office.decides(2, True),
        office.has(pending=[(1, a), (3, a, "lab:b")], ran=[b]),
        office.decides(3, False),
        office.has(pending=[(1, a)], ran=[b]),
        office.decides(1, True),
        office.has(ran=[b, a]),
    )


@points(2)
@cases("in one process", "across a restart")
def test_an_id_is_good_for_one_decision(answer, rng, case, tmp_path):
    """Rule 3: an id that has been decided on is refused, and no later request has it."""
    office, (pay,) = Office(answer, tmp_path), payments(rng, 1)
    office.play(
        office.asks(pay),
        office.has(pending=[(1, pay)]),
        office.decides(1, False),
        office.restarts() if "restart" in case else [],
        office.asks(pay),
        office.has(pending=[(2, pay)]),
        office.is_turned_away(1),
        office.is_turned_away(),
        office.has(pending=[(2, pay)]),
    )


def several_survive(office, a, b):
    waiting = [(1, a), (2, b), (3, a), (4, b)]
    office.play(
        office.asks(a, b, a, b),
        office.has(pending=waiting),
        office.restarts(),
        office.has(pending=waiting),
        office.asks(b, a, a),
        office.has(pending=waiting),
        office.decides(3, True),
        office.decides(1, True),
        office.has(pending=waiting[1::2], ran=[a, a]),
    )


@points(3)
@cases("after", "yes before", "no before", "several")
def test_a_request_survives_a_restart(answer, rng, case, tmp_path):
    """Rule 4: a request and its decision outlive the process, and the same call takes them over."""
    if case == "several":
        several_survive(Office(answer, tmp_path), *payments(rng, 2))
        return
    office, (pay,), allow = Office(answer, tmp_path), payments(rng, 1), "no" not in case
    rest = [office.asks(pay), office.has(pending=[(1, pay)]), office.decides(1, True)]
    if "before" in case:
        rest = [office.decides(1, allow), office.has(), office.is_turned_away(1)]
        rest += [office.restarts(), office.has(), office.asks(pay)]
    office.play(
        office.asks(pay),
        office.has(pending=[(1, pay)]),
        office.restarts(),
        office.has(pending=[(1, pay)]),
        *rest,
        office.has(ran=[pay] * allow),
        office.gave([None if allow else "a reason", 0]),
    )


@points(3)
@cases("amount", "one more argument", "tool", "session")
def test_a_yes_covers_exactly_that_call(answer, rng, case, tmp_path):
    """Rule 5: a stored yes is for one session, one tool and equal arguments."""
    office, (pay,) = Office(answer, tmp_path), payments(rng, 1)
    other = {
        "amount": ("pay", pay[1] | {"amount": pay[1]["amount"] * 100}),
        "one more argument": ("pay", pay[1] | {"repeat": "weekly"}),
        "tool": ("refund", pay[1]),
    }.get(case, pay)
    session = "lab:b" if case == "session" else "lab:a"
    office.play(
        office.asks(pay),
        office.has(pending=[(1, pay)]),
        office.restarts(),
        office.decides(1, True),
        office.asks(other, session=session),
        office.has(pending=[(2, other, session)]),
        office.decides(2, False),
        office.asks(("pay", dict(reversed(pay[1].items())))),
        office.has(ran=[pay]),
    )


@points(3)
@cases("again", "twice in one reply", "after a kill inside the tool")
def test_a_decision_serves_one_call(answer, rng, case, tmp_path):
    """Rule 6: a yes is used up by one call, before the tool starts."""
    office, (pay,) = Office(answer, tmp_path), payments(rng, 1)
    start = [office.asks(pay), office.has(pending=[(1, pay)])]
    if case == "again":
        office.play(
            *start,
            office.decides(1, True),
            office.asks(pay),
            office.has(pending=[(2, pay)], ran=[pay]),
        )
    elif "twice" in case:
        office.play(
            *start,
            office.restarts(),
            office.decides(1, True),
            office.asks(pay, pay),
            office.has(pending=[(2, pay)], ran=[pay]),
        )
    else:
        office.play(
            *start,
            office.stalls(),
            office.decides(1, True),
            office.restarts(),
            office.asks(pay),
            office.has(pending=[(2, pay)], ran=[pay]),
        )


@points(2)
@cases("the time limit", "/stop")
def test_silence_is_a_no(answer, rng, case, tmp_path):
    """Rule 7: a request is withdrawn when its time is up or its turn is stopped."""
    patience = rng.randint(30, 300) if "time" in case else None
    office, (pay,) = Office(answer, tmp_path, patience), payments(rng, 1)
    ending = [office.waits(), office.gave(["a reason", patience])]
    if case == "/stop":
        ending = [office.has(pending=[(1, pay)]), office.stops(), office.is_turned_away(1)]
    office.play(office.asks(pay), *ending, office.has(), office.restarts(), office.has())
