"""Finds answers that match a solution or each other. It has no say in any mark.

An answer becomes the set of short runs in its syntax tree, without comments, docstrings, types,
texts or the names that it makes up, and without the runs that the scaffold has. Each is compared
with a few likely others, found through an index, so the time grows with the class and no faster.
"""

import ast
import builtins
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from nanocore.workbook.course.exercise import Exercise
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.answers import Chosen
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment

RUN = 8  # Nodes of the tree.
MIN_SHARED = 60  # Runs. Anything shorter could be alike because it must be.
MIN_SHARE = 0.7  # Of the shorter of the two.
MAX_BYTES = 100_000  # A larger file is not searched.
_LIKELY = 3  # How many others each answer is compared with.
_TELLING = 10  # A run that more groups have points to none of them.
_BUILTINS = frozenset(vars(builtins))
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IDLE = (ast.Import, ast.ImportFrom, ast.Pass)
_UNREAD = {"annotation", "returns", "ctx", "type_params"}


@dataclass(eq=False)
class Group:
    """Answers that all match the first, which is a solution if there is one among them."""

    exercise: Exercise
    solution: str = ""  # Its path in the workbook.
    students: list[Student] = field(default_factory=list)

    def concern(self, student: Student) -> str:
        if self.solution:
            return "It matches a solution."
        others = [each.label for each in self.students[:4] if each != student][:3]
        more = len(self.students) - 1 - len(others)
        return f"It matches the answer of {', '.join(others)}{f' and {more} more' if more else ''}."


def find_copies(
    assignment: Assignment,
    students: Sequence[Student],
    answer: Callable[[Student, str], Chosen | None],
) -> Iterator[Group]:
    """A file that answers several exercises is searched once, under the first of them."""
    exercises = {q.exercise.file: q.exercise for q in reversed(assignment.exercises)}
    for exercise in reversed(exercises.values()):
        found = ((student, answer(student, exercise.id)) for student in students)
        sources = ((student, each.source) for student, each in found if each)
        yield from groups(exercise, _solutions(assignment.book, exercise), sources)


def _solutions(book: Workbook, exercise: Exercise) -> Iterator[tuple[str, bytes]]:
    for stage in book.stages(exercise):
        for name in (stage.file.name, "alternative.py"):
            if (path := book.root / "solutions" / stage.id / name).is_file():
                yield path.relative_to(book.root).as_posix(), path.read_bytes()


def groups(
    exercise: Exercise,
    solutions: Iterable[tuple[str, bytes]],
    answers: Iterable[tuple[Student, bytes]],
) -> list[Group]:
    given = runs(exercise.scaffold())
    firsts: dict[Group, frozenset[int]] = {}
    index: dict[int, list[Group]] = defaultdict(list)

    def start(group: Group, own: frozenset[int]) -> Group:
        firsts[group] = own
        for run in own:
            if len(index[run]) <= _TELLING:
                index[run].append(group)
        return group

    def closest(own: frozenset[int]) -> Group | None:
        holders = (index.get(run, ()) for run in own)
        votes = Counter(group for each in holders if len(each) <= _TELLING for group in each)
        likely = [*known, *(group for group, _ in votes.most_common(_LIKELY))]
        matches = [group for group in likely if _match(own, firsts[group])]
        return max(matches, key=lambda group: len(own & firsts[group]), default=None)

    known = [start(Group(exercise, path), runs(source) - given) for path, source in solutions]
    # A file, or its runs, may have been seen before. Only their hashes are kept.
    seen: dict[int, Group | None] = {}
    for student, source in answers:
        if hash(source) not in seen:
            own = runs(source) - given
            if len(own) >= MIN_SHARED and hash(own) not in seen:
                seen[hash(own)] = closest(own) or start(Group(exercise), own)
            seen[hash(source)] = seen.get(hash(own))
        if group := seen[hash(source)]:
            group.students.append(student)
    return [group for group in firsts if len(group.students) > (0 if group.solution else 1)]


def _match(one: frozenset[int], other: frozenset[int]) -> bool:
    return len(one & other) >= max(MIN_SHARED, MIN_SHARE * min(len(one), len(other)))


def runs(source: bytes) -> frozenset[int]:
    """Each definition is taken by itself, so their order does not matter."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source if len(source) <= MAX_BYTES else b"")
        made_up: set[str] = set()
        parts = [_words(statement, made_up, []) for statement in tree.body]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset()
    found: set[int] = set()
    for part in parts:
        words = ["name" if word in made_up else word for word in part]
        found.update(map(hash, zip(*(words[at:] for at in range(RUN)), strict=False)))
    return frozenset(found)


def _words(node: ast.AST, made_up: set[str], words: list[str]) -> list[str]:
    """Add the node to `words`, and to `made_up` those that the file itself defines."""
    if isinstance(node, ast.Name):
        words.append(node.id if node.id in _BUILTINS else "name")
        if isinstance(node.ctx, ast.Store):
            made_up.add(words[-1])
    elif isinstance(node, ast.Constant):
        words.append("text" if isinstance(node.value, str) else repr(node.value))
    elif isinstance(node, ast.Attribute):
        words.append(f".{node.attr}")
        if isinstance(node.ctx, ast.Store) or node.attr.startswith("_"):
            made_up.add(words[-1])
        _words(node.value, made_up, words)
    elif not _is_idle(node):
        words.append(type(node).__name__.removeprefix("Ann"))
        if isinstance(node, _FUNCTIONS):
            made_up.add(f".{node.name}")
        elif isinstance(node, ast.arg) and node.arg in _BUILTINS:
            made_up.add(node.arg)
        for name in node._fields:
            if name not in _UNREAD and (value := getattr(node, name)):
                for child in value if isinstance(value, list) else (value,):
                    if isinstance(child, ast.AST):
                        _words(child, made_up, words)
    return words


def _is_idle(node: ast.AST) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, _IDLE)
