"""What one run of `nanocore grade` is asked to do: its own options, on top of the folder's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading import earlier
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.marking.adjustments import read_adjustments
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.options import FILE, INCIDENT, Options
from nanocore.workbook.grading.sandbox.confinement import keep_private


@dataclass
class Plan:
    """Making one reads and checks the instructor's files, and writes nothing."""

    book: Workbook
    source: Path | None
    out: Path
    given: Options
    # The rest hold for this run, and are not saved.
    whose: str | None = None  # --as
    use: Sequence[tuple[str, int]] = ()  # Students, each with the number of a version.
    confirm: Sequence[tuple[str, int]] = ()
    same_assignment: bool = False

    def __post_init__(self) -> None:
        book, out, given = self.book, self.out, self.given
        has_options = (out / FILE).exists()
        saved = Options.read(out, given) if has_options else earlier.options_of(out, book, given)
        self.saved, options = saved, saved.updated(given)
        private = options.hidden, options.gradebook, options.adjust, options.incident
        keep_private(book.root, self.source, out, *private)
        self.assignment = Assignment.load(book, options)
        # Spelled out, so that an exercise that is released later does not join in.
        only = [question.id for question in self.assignment.exercises] or [INCIDENT]
        self.options = options.model_copy(update={"only": only})
        self.gradebook = Gradebook(options.gradebook, options.column) if options.gradebook else None
        self.rows = read_adjustments(options.adjust, self.assignment) if options.adjust else []
        if self.whose and not self.source:
            raise NanocoreError("--as says whose a zip or a folder is. Name that too.")
        if self.source is None and not (out / "results.json").exists():
            raise NanocoreError(f"Nothing has been graded into {out} yet. Name the submissions.")

    def asks_for_other_exercises(self) -> bool:
        def asked(options: Options) -> tuple[object, ...]:
            exercises = self.book.listed(set(options.only) - {INCIDENT})
            return exercises, options.by_hand.keys(), options.incident is None

        return bool(self.saved.only) and asked(self.saved) != asked(self.options)

    def refuse(self, why: str) -> None:
        """Stop a run that seems to be for another assignment, unless it is said not to be."""
        if not self.same_assignment:
            raise NanocoreError(
                f"{self.out} seems to hold another assignment: {why}. Nothing was changed. Give "
                "this one a new --out or, if it is the same one, add --same-assignment."
            )
