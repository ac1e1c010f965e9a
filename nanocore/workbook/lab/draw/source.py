"""Shows source code from the live objects, so that a lesson cannot drift from the runtime."""

import inspect
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nanocore.workbook.lab.draw.view import MONOSPACE, RULE, View, caption, escape, stack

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
    module = getattr(thing, "__module__", thing.__name__)
    title = f"{module.replace('.', '/')}.py"
    if not inspect.ismodule(thing):
        title += f": {thing.__qualname__}"
    return Source(title, textwrap.dedent(inspect.getsource(thing)))
