"""What each mark should be, written from the manual's rules and not from the grader.

Work is a dict from an exercise to the set of its checks that the answer passes.
"""

from fractions import Fraction


class Model:
    def __init__(self, checks, worth):
        self.checks, self.worth = (
            checks,
            worth,
        )  # By exercise: the names of its checks, and its points.
        self.total, self.void, self.dropped = None, set(), set()
        self.work, self.seen, self.on_lms = (
            {},
            {},
            {},
        )  # By id: what counts, all versions, the last download's.
        self.by_hand = {}  # (id, exercise) -> (share, the answer that it was given for)
        self.unsure = set()  # Ids for which nobody can tell which work is the newest.

    def download(self, who, work, number=None):
        """Canvas numbers its files in the order that they came. Moodle does not."""
        last, last_number = self.on_lms.get(who, (None, None))
        if number and last_number and number < last_number:
            return
        self.on_lms[who] = (work, number)
        if work == last or work == self.work.get(who):
            return
        came_back = not number and work in self.seen.get(who, [])
        unsure = came_back or self.work.get(who) != last or who in self.dropped | self.unsure
        self.choose(who, work)
        if unsure:
            self.unsure.add(who)

    def choose(self, who, work):
        """The instructor says that this work counts."""
        self.seen.setdefault(who, []).append(work)
        self.work[who] = work
        self.unsure.discard(who)
        self.dropped.discard(who)

    def adjust(self, who, exercise, share, owner):
        self.by_hand[who, exercise] = (share, self.work.get(owner, {}).get(exercise))

    def points(self, exercise):
        return self.worth[exercise] * Fraction(
            self.total or 1, sum(self.worth.values()) if self.total else 1
        )

    def mark(self, who, owner):
        """The total of `who` for the work of `owner`, who may be their team. None if in doubt."""
        if owner not in self.work or owner in self.dropped | self.unsure:
            return None
        total = 0
        for exercise, checks in self.checks.items():
            answer, counted = (
                self.work[owner].get(exercise),
                {c for c in checks if (exercise, c) not in self.void},
            )
            share = Fraction(len(counted & (answer or set())), len(counted))
            share, given_for = self.by_hand.get((who, exercise)) or self.by_hand.get(
                (owner, exercise), (share, answer)
            )
            if given_for != answer:
                return None
            total += share * self.points(exercise)
        return total
