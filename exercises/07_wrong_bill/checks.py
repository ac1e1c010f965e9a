import asyncio
from contextvars import ContextVar
from dataclasses import replace

import suspect
from incident import MONDAY, Job, run_day

from nanocore import log
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Suite, cases, expect, forbid, points, require, situation

TEAMS = ["sales", "legal", "design", "stores", "payroll", "press", "travel", "repairs"]


class Sound(suspect.Meter):
    def __init__(self):
        self._cell = ContextVar("cell", default=suspect.HOUSE)
        super().__init__()

    _name = property(lambda self: self._cell.get(), lambda self, name: self._cell.set(name))


class Restyled(Sound):
    """The suspect's fault in other code."""

    def __init__(self):
        self._names = [suspect.HOUSE]
        super().__init__()

    _name = property(lambda self: self._names[-1], lambda self, name: self._names.append(name))


def sealed(kind):
    """A maker of meters that show only their contract, so that a test must go by what they do."""

    def make_meter():
        inner = kind()

        class Meter:
            bills = property(lambda _: inner.bills, lambda _, new: setattr(inner, "bills", new))

            def billing(self, name):
                return inner.billing(name)

            def log_entry(self, entry):
                inner.log_entry(entry)

            def close(self):
                inner.close()

        return Meter()

    return make_meter


def own_meter(answer):
    with forbid(Sound, because="the fix is yours to write"):
        return answer.Meter()


def any_day(rng):
    """A job or two with nothing in the way, and then a busy spell."""
    sessions = [f"office:{team}" for team in rng.sample(TEAMS, 4)]
    quiet = [None, sessions.pop()][: rng.randint(1, 2)]
    busy = rng.sample([*sessions[: rng.randint(1, 2)], None], 2) + sessions[2:]
    times = [(2 * n, 1) for n in range(len(quiet))]
    times += [(10, rng.choice([3.5, 9])), (11, rng.choice([2, 6])), (12, rng.choice([3, 8]))]
    return [
        Job(session, f"Job {number}.", *times[number], tokens=rng.randint(20, 9000))
        for number, session in enumerate(quiet + busy)
    ]


def describe(jobs):
    rows = (
        f"\n  {job.session or '(housekeeping)':15} from {job.at:2} s to "
        f"{job.at + job.seconds:4} s, {job.tokens} tokens"
        for job in jobs
    )
    return f"The day's jobs are:{''.join(rows)}"


def charges(entries):
    return [(n, e.fields) for n, e in enumerate(entries) if e.event == "billing.charged"]


@points(3)
@cases("Monday", "a busy day, billed rightly", "housekeeping", "a busy day", "another busy day")
def test_the_wrong_charge_is_named(answer, rng, case):
    """first_wrong_charge gives the index of the first charge to the wrong name, or None."""
    short = [replace(MONDAY[1], at=rng.choice([5, 6, 7])), MONDAY[2]]
    jobs = {"Monday": MONDAY, "housekeeping": short}.get(case) or any_day(rng)
    entries = run_day(jobs, Sound() if "rightly" in case else suspect.Meter()).log
    in_order = sorted(jobs, key=lambda job: job.at + job.seconds)
    pairs = list(zip(charges(entries), in_order, strict=True))
    rows = "".join(f"\n  entries[{index}] has {fields}" for (index, fields), _ in pairs)
    situation(f"{describe(jobs)}\nThe charges are:{rows}")
    wrong = (n for (n, fields), job in pairs if fields["name"] != (job.session or suspect.HOUSE))
    expect(answer.first_wrong_charge(entries), next(wrong, None), "the index")


@points(3)
def test_your_test_shows_the_fault(answer):
    """Your tests pass on a meter that keeps the contract, and one fails on the office's."""
    suite = Suite(answer, "make_meter", sealed(Sound), run=lab.simulate)
    suite.must_pass(what="a meter that keeps the contract")
    suite.must_catch(sealed(suspect.Meter), "the office's meter")
    suite.must_catch(sealed(Restyled), "another meter with the same fault")


class Watched:
    """The runtime passes over a destination's exception. This keeps it, and what was logged."""

    def __init__(self, meter):
        self.meter, self.entries, self.slip = meter, [], None

    def log_entry(self, entry):
        self.entries.append(entry)
        try:
            self.meter.log_entry(entry)
        except Exception as slip:
            self.slip = self.slip or slip

    def expect_charges(self, wanted):
        """`wanted` has a name and tokens for each charge, in order."""
        if self.slip:
            raise self.slip
        bills = {name: sum(n for owner, n in wanted if owner == name) for name, _ in wanted}
        expect(self.meter.bills, bills, "the bills")
        logged = [(f.get("name"), f.get("tokens")) for _, f in charges(self.entries)]
        expect(logged, wanted, "the name and tokens of each billing.charged entry")


@points(3)
@cases(MONDAY, seeded=1, make=any_day)
def test_the_office_is_billed_rightly(answer, case):
    """Your Meter charges each job to its own name, logs each charge, and holds nobody up."""
    situation(describe(case))
    watched = Watched(own_meter(answer))
    run_day(case, watched.meter, watched)
    in_order = sorted(case, key=lambda job: job.at + job.seconds)
    watched.expect_charges([(job.session or suspect.HOUSE, job.tokens) for job in in_order])


@points(3)
@cases("budget=gifts", "")
def test_the_whole_contract_is_kept(answer, rng, case):
    """Your Meter follows any name through nested blocks, new tasks and exceptions."""
    (outer, other), inner = (f"budget={team}" for team in rng.sample(TEAMS, 2)), case
    names = [outer, inner, inner, outer, suspect.HOUSE, outer, other]
    wanted = list(zip(names, rng.sample(range(10, 999), len(names)), strict=True))
    situation(
        f"One task spends in a block for {outer!r}, in a block for {inner!r} inside that, and in a "
        "task that it starts there. The inner block raises. The task spends in the outer block "
        "again, and after it. Then a task that the outer block started spends. Another task "
        f"waits in a block for {other!r}, and spends last. "
        f"The amounts are {[tokens for _, tokens in wanted]}."
    )
    watched, amounts = Watched(own_meter(answer)), (tokens for _, tokens in wanted)
    meter, passed_through = watched.meter, []

    async def spend(after=1):
        await asyncio.sleep(after)
        log.log("shop.estimate", total_tokens=7)
        log.log("nanocore.usage", total_tokens=next(amounts))

    async def one():
        with meter.billing(outer):
            await spend()
            try:
                with meter.billing(inner):
                    await spend()
                    await asyncio.create_task(spend())
                    raise LookupError
            except LookupError:
                passed_through.append(True)
            await spend()
            late = asyncio.create_task(spend(after=10))
        await spend()
        await late

    async def another():
        with meter.billing(other):
            await spend(after=60)

    async def both():
        with log.with_logger(watched):
            await asyncio.gather(one(), another())

    lab.simulate(both())
    require(passed_through, "The exception did not come out of the inner block.")
    watched.expect_charges(wanted)
