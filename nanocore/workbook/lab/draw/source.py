"""Shows source code from the live objects, so that a lesson cannot drift from the runtime."""

import ast
import inspect
import linecache
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nanocore.errors import NanocoreError
from nanocore.record.views.view import MONOSPACE, RULE, View, caption, escape, stack

if TYPE_CHECKING:
    from rich.console import RenderableType

# Middle tones, which can be read on a light or a dark page.
COLOURS = {
    "Token.Comment": "#80868f",
    "Token.Keyword": "#a064e6",
    "Token.Literal.String": "#2e9960",
    "Token.Name.Class": "#3d84e8",
    "Token.Name.Function": "#3d84e8",
    "Token.Operator.Word": "#a064e6",
}


@dataclass(frozen=True, repr=False)
class Source(View):
    title: str
    code: str

    def html(self) -> str:
        from pygments.lexers.python import PythonLexer  # type: ignore[import-untyped]

        pieces = []
        for token, text in PythonLexer().get_tokens(self.code):
            colour = next((c for kind, c in COLOURS.items() if str(token).startswith(kind)), None)
            text = escape(text)
            pieces.append(f'<span style="color:{colour}">{text}</span>' if colour else text)
        style = f"{MONOSPACE};border-left:{RULE};padding:4px 12px;margin:0 0 12px 0"
        return f'{caption(self.title)}<pre style="{style}">{"".join(pieces).rstrip()}</pre>'

    def __rich__(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        return Group(Text(self.title, "bold"), Text(self.code))


def source(*objects: Any) -> View:
    """The source of functions, methods, properties, classes or modules."""
    return stack(*map(_source, objects))


def _source(thing: Any) -> Source:
    thing = inspect.unwrap(getattr(thing, "fget", thing))
    if not hasattr(thing, "__name__"):  # An object stands for its class.
        thing = type(thing)
    module = getattr(thing, "__module__", thing.__name__)
    title = "This notebook" if module == "__main__" else f"{module.replace('.', '/')}.py"
    if not inspect.ismodule(thing):
        title += f": {thing.__qualname__}"
    try:
        code = inspect.getsource(thing)
    except (OSError, TypeError):
        code = _class_in_a_cell(thing)
    return Source(title, textwrap.dedent(code))


def _class_in_a_cell(thing: Any) -> str:
    """A class does not know which cell it was written in, but its methods do."""
    for method in filter(inspect.isfunction, getattr(thing, "__dict__", {}).values()):
        lines, at = linecache.getlines(method.__code__.co_filename), method.__code__.co_firstlineno
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.ClassDef) and node.name == thing.__name__:
                start = min([node.lineno, *(line.lineno for line in node.decorator_list)])
                if start <= at <= (node.end_lineno or 0):
                    return "".join(lines[start - 1 : node.end_lineno])
    advice = "A class from a cell is found through its methods, so it needs at least one."
    raise NanocoreError(f"Python has no source for {thing.__name__}. {advice}")
