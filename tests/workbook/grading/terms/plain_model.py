"""What each mark should be, written from the manual's rules.

Work is a dict from an exercise to the set of its checks that the answer passes.
"""

from fractions import Fraction


class Model:
    def __init__(self, checks, worth):
        self.checks, self.worth = checks, worth  # By exercise: its checks' names, and its points.
        self.total, self.void, self.dropped = None, set(), set()
        # By id: the work that counts, all versions, and what the last download had.
        self.work, self.seen, self.on_lms = {}, {}, {}
        self.by_hand = {}  # (id, exercise) -> (share, the answer that it was given for)
        self.unsure = set()  # Ids for which nobody can tell which work counts.

    def download(self, who, work, number=None):
        """Canvas numbers its files in the order that they came. Moodle does not."""
        last, last_number = self.on_lms.get(who, (None, None))
        if number and last_number and number < last_number:
            return
        self.on_lms[who] = (work, number)
        is_resubmitted = number and number != last_number
        if work == self.work.get(who) or (work == last and not is_resubmitted):
            return
        came_back = not number and work in self.seen.get(who, [])
        unsure = came_back or self.work.get(who) != last or who in self.dropped | self.unsure
        self.hand_in(who, work)
        if unsure:
            self.unsure.add(who)

    def hand_in(self, who, work):
        lacks = self.work.get(who, {}).keys() - work.keys()
        self.choose(who, work)
        if lacks:
            self.unsure.add(who)

    def choose(self, who, work):
        """The instructor says that this work counts."""
        self.seen.setdefault(who, []).append(work)
        self.work[who] = work
        self.unsure.discard(who)
        self.dropped.discard(who)

    def adjust(self, who, exercise, share, owner, is_clear=True):
        """Points are not clear if they fit both the scaled exercise and the stated one."""
        self.by_hand[who, exercise] = share, self.work.get(owner, {}).get(exercise), is_clear

    def points(self, exercise):
        scale = Fraction(self.total, sum(self.worth.values())) if self.total else Fraction(1)
        return self.worth[exercise] * scale

    def mark(self, who, owner):
        """The total of `who` for the work of `owner`, who may be their team. None if in doubt."""
        if owner not in self.work or owner in self.dropped | self.unsure:
            return None
        total = 0
        for exercise, checks in self.checks.items():
            answer = self.work[owner].get(exercise)
            counted = {check for check in checks if (exercise, check) not in self.void}
            earned = Fraction(len(counted & (answer or set())), len(counted)), answer, True
            by_hand = self.by_hand.get((who, exercise)) or self.by_hand.get((owner, exercise))
            share, given_for, is_clear = by_hand or earned
            if given_for != answer or not is_clear:
                return None
            total += share * self.points(exercise)
        return total
