"""A view is a table of tinted cells, which can be drawn as HTML or for a terminal.

An untrusted notebook drops style sheets and scripts, so every style is inline. Tints are
translucent and text keeps the page's colour, so one drawing suits light and dark themes.
"""

import html
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nanocore.security.terminal import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

# Each tint as red, green and blue for a page, and by name for a terminal.
TINTS = {
    "blue": ("66,133,244", "blue"),
    "purple": ("160,100,230", "magenta"),
    "green": ("40,170,100", "green"),
    "amber": ("230,160,20", "yellow"),
    "teal": ("20,170,190", "cyan"),
    "red": ("230,70,70", "red"),
    "grey": ("128,128,128", "default"),
}
MONOSPACE = "font-family:Menlo,Consolas,monospace;font-size:12px"
CELL = "text-align:left;vertical-align:top;padding:2px 8px;white-space:pre-wrap"
RULE = "1px solid rgba(128,128,128,0.4)"


class View(ABC):
    title: str

    @abstractmethod
    def html(self) -> str: ...

    @abstractmethod
    def __rich__(self) -> "RenderableType": ...

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading a user's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.html()}</div>'

    def __repr__(self) -> str:
        return f"<{printable(self.title)}>"

    def __str__(self) -> str:
        return self.text(120)

    def text(self, width: int) -> str:
        from rich.console import Console

        console = Console(width=width, color_system=None, force_jupyter=False)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(line.rstrip() for line in captured.get().splitlines())


@dataclass(frozen=True)
class Cell:
    text: str = ""
    tint: str | None = None
    faint: bool = False  # Something carried over from before, rather than something new.
    bar: float | None = None  # A share from 0 to 1, drawn in place of text.
    more: str = ""  # Folded away under the text. A terminal leaves it out.
    moment: int = 0  # On a page, the cell is this moment's place or a link to it.
    link: str = ""  # On a page, the id that the cell links to.

    def html(self) -> str:
        style, content = CELL, escape(self.text)
        colour = TINTS[self.tint or "grey"][0]
        if self.more:
            content = f"<details><summary>{content}</summary>{escape(self.more)}</details>"
        if self.bar is not None:
            bar = f"width:{round(240 * self.bar)}px;height:14px;background-color:rgb({colour})"
            content = f'<div style="{bar}"></div>'
        elif self.tint:
            strength = 0.08 if self.faint else 0.22
            style += f";background-color:rgba({colour},{strength})"
            style += f";border-left:3px solid rgb({colour})"
        elif self.faint:
            style += ";opacity:0.65"
        return f'<td style="{style}">{content}</td>'

    def __rich__(self) -> "RenderableType":
        from rich.text import Text

        text = printable(self.text) if self.bar is None else "█" * round(30 * self.bar)
        style = TINTS[self.tint or "grey"][1] + (" dim" if self.faint else "")
        return Text(text or ("│" if self.tint and self.faint else ""), style)


@dataclass(frozen=True, repr=False)
class Table(View):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def html(self) -> str:
        head = "".join(
            f'<th style="{CELL};border-bottom:{RULE}">{escape(name)}</th>' for name in self.columns
        )
        lines = [head, *("".join(cell.html() for cell in row) for row in self.rows)]
        body = "".join(f'\n<tr style="background-color:transparent">{line}</tr>' for line in lines)
        style = f"{MONOSPACE};border-collapse:collapse;table-layout:auto;margin:0 0 12px 0"
        return f'{caption(self.title)}<table style="{style}">{body}</table>'

    def __rich__(self) -> "RenderableType":
        from rich import box, table
        from rich.console import Group
        from rich.text import Text

        drawn = table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for name in self.columns:
            drawn.add_column(Text(printable(name)), overflow="fold")
        for row in self.rows:
            drawn.add_row(*row)
        return Group(Text(printable(self.title), "bold"), drawn, "")


@dataclass(frozen=True, repr=False)
class Several(View):
    title: str
    views: Sequence[View]
    across: bool = False

    def html(self) -> str:
        beside = "display:inline-block;vertical-align:top;margin-right:24px"
        style = beside if self.across else "display:block"
        return "".join(f'<div style="{style}">{view.html()}</div>' for view in self.views)

    def __rich__(self) -> "RenderableType":
        from rich.console import Group

        return Group(*self.views)


def table(title: str, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> View:
    """Any values as a table."""
    cells = [[v if isinstance(v, Cell) else Cell(str(v)) for v in row] for row in rows]
    return Table(title, columns, cells)


def stack(*views: View) -> View:
    return Several("; ".join(view.title for view in views), views)


def side_by_side(*views: View) -> View:
    return Several("; ".join(view.title for view in views), views, across=True)


def escape(text: str) -> str:
    return html.escape(printable(text), quote=False)


def caption(title: str) -> str:
    return f'<div style="font-weight:bold;margin:6px 0 4px 0">{escape(title)}</div>'


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
