"""Proves that an exercise is well formed, passes right answers and rejects wrong ones."""

import ast
import copy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring.wrong import read_wrong
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import CAN_FORK, run_all, warm
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.course.exercise import Exercise, parse, read_checks
from nanocore.workbook.course.workbook import Workbook

EQUALS_EVERYTHING = b"""
class Anything:
    def agree(self, *args):
        return True

    def same(self, *args, **kwargs):
        return self

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = __bool__ = __len__ = agree
    __call__ = __getitem__ = __enter__ = __add__ = __radd__ = __sub__ = __rsub__ = same

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __ne__(self, other):
        return False

    def __exit__(self, *args):
        return False

    def __hash__(self):
        return 0

    def __iter__(self):
        yield self

    def __await__(self):
        yield from ()
        return self


__getattr__ = Anything().__getattr__
"""


@dataclass(frozen=True)
class _Trial:
    label: str
    job: Job
    objection: Callable[[Result], str | None]


def verify(
    book: Workbook, exercise: Exercise, seeds: int = 0, hidden: Path | None = None
) -> list[str]:
    """Everything that is wrong with an exercise, and with its file of `hidden` checks.

    Right answers also face `seeds` more seeds.
    """
    extra = (hidden.resolve(),) if hidden else ()
    try:
        if missing := list(_missing_files(book, exercise)):
            return missing
        problems = list(_faults_of_form(book, exercise, extra))
        trials = list(_trials(book, exercise, seeds))
        if extra:  # In a process of their own, as in grading.
            trials += [
                replace(trial, job=replace(trial.job, extra_checks=extra, hidden_only=True))
                for trial in trials
                if trial.job.exercise == exercise
            ]
        trials += _wrong_trials(book, exercise, extra)
        if CAN_FORK:
            warm(exercise, book.solution(exercise))
        results = run_all(trial.job for trial in trials)
    except NanocoreError as error:
        return [str(error)]
    for trial, result in zip(trials, results, strict=True):
        if not result.is_verdict:
            return [*problems, _first_failure(result)]
        if objection := trial.objection(result):
            problems.append(f"{trial.label} {objection}")
    return problems


def _missing_files(book: Workbook, exercise: Exercise) -> Iterator[str]:
    solution = book.root / "solutions" / exercise.id / exercise.file.name
    for path in (
        *(exercise.folder / "README.md", exercise.checks_file, exercise.scaffold_file),
        *(solution, _alternative(book, exercise), solution.with_name("wrong.toml")),
    ):
        if not path.is_file():
            yield f"{path.relative_to(book.root).as_posix()} is missing."


def _alternative(book: Workbook, exercise: Exercise) -> Path:
    """A stage may leave its second right answer to a later one, which has to pass it anyway."""
    stages = [exercise, *book.later_stages(exercise)]
    paths = [book.root / "solutions" / stage.id / "alternative.py" for stage in stages]
    return next(filter(Path.is_file, paths), paths[0])


def _faults_of_form(book: Workbook, exercise: Exercise, extra: tuple[Path, ...]) -> Iterator[str]:
    if not (module := exercise.file.stem).isidentifier() or module in sys.stdlib_module_names:
        yield f"`{module}` must be a module name that Python does not use itself."
    if sum(other.number == exercise.number for other in book.exercises) > 1:
        yield f"Another exercise has the number {exercise.number}."
    if len(exercise.hints) != 3 or not all(exercise.hints):
        yield "exercise.toml needs exactly three hints."
    if not (exercise.folder / "README.md").read_bytes().strip():
        yield "README.md is empty."
    for check in read_checks(exercise.checks_file, *extra):
        if check.points <= 0:
            yield f"{check.name} needs @points(N), with N written as a positive whole number."
        if not check.rule:
            yield f"{check.name} needs a docstring that states its rule."
    solution = book.solution(exercise)
    if ast.dump(parse(solution)) == ast.dump(parse(_alternative(book, exercise))):
        yield "alternative.py is the same as the solution."
    if sum(not wrong.cheap for wrong in read_wrong(solution)) < 3:
        yield "wrong.toml needs at least three wrong answers that are not cheap."


def _trials(book: Workbook, exercise: Exercise, seeds: int) -> Iterator[_Trial]:
    solution = book.solution(exercise)
    yield _Trial("The scaffold", Job(exercise, exercise.scaffold()), _loads_and_scores_nothing)
    earlier = book.earlier_stages(exercise)
    if earlier:
        start = Job(exercise, book.solution(earlier[-1]).read_bytes())
        yield _Trial(f"The solution to {earlier[-1].number}", start, _loads_and_scores_nothing)
    for stage in earlier:
        job = Job(stage, solution.read_bytes(), path=solution)
        yield _Trial(f"On exercise {stage.number}, the solution", job, _gets_full_marks)
    # The solution's last seed is tried with debug prints, which proves both in one run.
    for path, count in (solution, max(seeds, 1)), (_alternative(book, exercise), seeds + 1):
        for seed in range(count):
            job = Job(exercise, path.read_bytes(), seed, path=path)
            yield _Trial(f"{path.name}, with seed {seed},", job, _gets_full_marks)
    chatty = Job(exercise, _with_prints(copy.deepcopy(parse(solution))), seeds)
    yield _Trial(f"The solution, with debug prints and seed {seeds},", chatty, _gets_full_marks)
    agreeable = Job(exercise, EQUALS_EVERYTHING)
    yield _Trial("An answer that equals everything", agreeable, _loads_and_scores_nothing)


def _wrong_trials(book: Workbook, exercise: Exercise, extra: tuple[Path, ...]) -> Iterator[_Trial]:
    for wrong in read_wrong(book.solution(exercise)):
        if wrong.hidden and not extra:
            continue
        job = Job(exercise, wrong.source, only=wrong.fails)
        if wrong.hidden:
            job = replace(job, extra_checks=extra, hidden_only=True)
        yield _Trial(f"The wrong answer {wrong.why!r}", job, _is_rejected)


def _with_prints(tree: ast.Module) -> bytes:
    debug = ast.parse("print('debug')").body[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body.insert(0 if ast.get_docstring(node) is None else 1, debug)
    tree.body.append(debug)
    return ast.unparse(tree).encode()


def _gets_full_marks(result: Result) -> str | None:
    if all(check.status == "passed" for check in result.checks):
        return None
    return f"does not get full marks. {_first_failure(result)}"


def _loads_and_scores_nothing(result: Result) -> str | None:
    if passed := [check.name for check in result.checks if check.status == "passed"]:
        return f"must score nothing, but passes {', '.join(passed)}."
    return _fails_to_load(result)


def _is_rejected(result: Result) -> str | None:
    (check,) = result.checks
    return f"passes {check.name}." if check.status == "passed" else _fails_to_load(result)


def _fails_to_load(result: Result) -> str | None:
    """A file that does not load fails every check, and so proves nothing about any."""
    return f"does not load. {_first_failure(result)}" if result.ending == "unloadable" else None


def _first_failure(result: Result) -> str:
    check = result.first_failed
    if check is None or (failure := check.failure) is None:
        return ""
    place = f"line {failure.line}: {failure.code}" if failure.line else ""
    parts = (f"{check.name}, case {failure.case}:", failure.situation, failure.message, place)
    return "\n".join(filter(None, parts))
