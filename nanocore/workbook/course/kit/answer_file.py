"""The learner's file: turning its bytes into a module, and pointing at its lines."""

import ast
import codecs
import io
import linecache
import sys
import tokenize
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from types import CodeType, FrameType, ModuleType
from typing import Any

from nanocore.workbook.course.exercise import MAX_SOURCE_BYTES
from nanocore.workbook.course.kit import outline


class CheckFailed(BaseException):
    """A failure worded for the learner. No `except Exception` on the way can swallow it."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class Unwritten(CheckFailed):
    """A failure of a part that the learner has not begun."""


class CheckBroken(TypeError):
    """The check's author has misused the kit."""


class AnswerFile:
    def __init__(self, name: str, filename: str, source: bytes) -> None:
        self.name = name
        self.filename = filename
        self.taken: dict[str, object] = {}  # What the check has asked for, the latest last.
        self.touched = False  # Whether it has asked for anything, with success or not.
        self.called_at_import: dict[CodeType, tuple[str, int]] = {}  # Its module, and our line.
        self._source = source
        self._lines: list[str] = []
        self._tree = ast.Module([], [])
        self._code: CodeType | None = None

    def load(self) -> ModuleType:
        """Run the file afresh, so that one case leaves nothing behind for the next."""
        is_first = self._code is None
        self._code = self._code or self._compile()
        answer = self
        taken = self.taken = {}

        class Watched(ModuleType):
            def __getattribute__(self, name: str) -> Any:
                answer.touched |= name == "__dict__" or not name.startswith("__")
                value = super().__getattribute__(name)
                if not name.startswith("__"):
                    taken.pop(name, None)
                    taken[name] = value
                return value

        module = sys.modules[self.name] = Watched(self.name)
        module.__file__ = self.filename
        with self._noting_calls() if is_first else nullcontext():
            exec(self._code, vars(module))
        self.touched = False
        return module

    @contextmanager
    def _noting_calls(self) -> Iterator[None]:
        """`forbid` comes too late to see these. To import or to construct is always allowed."""
        free: FrameType | None = None

        def note(frame: FrameType, event: str, arg: object) -> None:
            nonlocal free
            code = frame.f_code
            if event == "return" and frame is free:
                free = None
            elif event == "call" and not free and not self.owns(frame):
                if code.co_name.startswith("__") or "importlib" in code.co_filename:
                    free = frame
                elif code not in self.called_at_import:
                    line = self.innermost(traceback.walk_stack(frame))
                    self.called_at_import[code] = str(frame.f_globals.get("__name__")), line

        before = sys.getprofile()
        sys.setprofile(note)
        try:
            yield
        finally:
            sys.setprofile(before)

    def _compile(self) -> CodeType:
        text = _decode(self._source)
        self._lines = io.StringIO(text).readlines()
        linecache.cache[self.filename] = (len(text), None, self._lines, self.filename)
        try:
            self._tree = tree = ast.parse(text, self.filename)
            if "def test_" in text:
                # It makes a failed `assert a == b` show both values. pytest has no public name
                # for it.
                from _pytest.assertion.rewrite import rewrite_asserts

                tree = ast.parse(text, self.filename)
                rewrite_asserts(tree, text.encode(), self.filename)
            return compile(tree, self.filename, "exec", dont_inherit=True)
        except SyntaxError as error:
            message = f"Python cannot read your file. {type(error).__name__}: {error.msg}"
            raise CheckFailed(message, error.lineno or 0) from None

    def innermost(self, stack: Iterable[tuple[FrameType, int]]) -> int:
        """The learner's first line in a stack that starts at its deepest frame, or 0."""
        return next((line for frame, line in stack if self.owns(frame)), 0) or 0

    def owns(self, frame: FrameType) -> bool:
        return frame.f_code.co_filename == self.filename

    def last_used(self) -> int:
        """The line that defines what the check last asked for, or its unwritten part, or 0."""
        return outline.defining_line(self._tree, next(reversed(self.taken), ""))

    def is_as_in(self, scaffold: ast.Module) -> bool:
        """Whether all that the check has asked for is as the scaffold has it."""
        return outline.is_unchanged(self._tree, scaffold, set(self.taken))

    def text_of(self, line: int) -> str:
        return self._lines[line - 1].strip()[:200] if 0 < line <= len(self._lines) else ""


def _decode(source: bytes) -> str:
    """Decode as Python does: UTF-8, with or without a BOM, unless the file declares otherwise."""
    if len(source) > MAX_SOURCE_BYTES:
        raise CheckFailed(f"Your file is larger than the limit of {MAX_SOURCE_BYTES:,} bytes.")
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in source[:2]:
        raise CheckFailed("Your file is saved as UTF-16, which Python rejects. Save it as UTF-8.")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
        return io.TextIOWrapper(io.BytesIO(source), encoding).read()
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise CheckFailed(
            "Your file is not valid UTF-8; it may be saved as Windows-1252 or Latin-1. "
            f"Save it as UTF-8. ({error})"
        ) from None
