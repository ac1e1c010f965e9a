"""The learner's file: turning its bytes into a module, and pointing at its lines."""

import ast
import codecs
import io
import linecache
import sys
import tokenize
from collections.abc import Iterable
from types import CodeType, FrameType, ModuleType
from typing import Any

from nanocore.workbook.course.exercise import MAX_SOURCE_BYTES


class CheckFailed(BaseException):
    """A failure worded for the learner. No `except Exception` on the way can swallow it."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class AnswerFile:
    def __init__(self, name: str, filename: str, source: bytes) -> None:
        self.name = name
        self.filename = filename
        self.taken: dict[str, object] = {}  # What the check has asked for, the latest last.
        self._source = source
        self._lines: list[str] = []
        self._tree = ast.Module([], [])
        self._code: CodeType | None = None

    def load(self) -> ModuleType:
        """Run the file afresh, so that one case leaves nothing behind for the next."""
        self._code = self._code or self._compile()
        taken = self.taken = {}

        class Watched(ModuleType):
            def __getattribute__(self, name: str) -> Any:
                value = super().__getattribute__(name)
                if not name.startswith("__"):
                    taken.pop(name, None)
                    taken[name] = value
                return value

        module = sys.modules[self.name] = Watched(self.name)
        module.__file__ = self.filename
        exec(self._code, vars(module))
        return module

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
        name = next(reversed(self.taken), None)
        for node in reversed(self._tree.body):
            if name in _defined_by(node):
                return next(filter(None, map(_unwritten, ast.walk(node))), node.lineno)
        return 0

    def text_of(self, line: int) -> str:
        return self._lines[line - 1].strip()[:200] if 0 < line <= len(self._lines) else ""


def _defined_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [node.name]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
    return []


def _unwritten(node: ast.AST) -> int:
    match node:
        case ast.Raise(exc=ast.Name(id=name) | ast.Call(func=ast.Name(id=name))):
            return node.lineno if name == "NotImplementedError" else 0
    return 0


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
