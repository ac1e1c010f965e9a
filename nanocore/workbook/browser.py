"""What differs when Python runs in a browser, where it has no process, thread or socket."""

import builtins
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

IN_BROWSER = sys.platform == "emscripten"
WORKBOOK = Path("/workbook")  # Where `site.kernel` puts it.


class Unavailable(BaseException):
    """Ends a cell or a check that cannot work here. It is nobody's fault, and no verdict."""


def needs(what: str) -> None:
    """The first line of a cell or check that a browser cannot run: `needs("a socket")`."""
    if IN_BROWSER:
        raise Unavailable(f"This needs {what}, which a browser does not have.")


@contextmanager
def outside_the_notebook() -> Iterator[None]:
    """For a check or command in the kernel. In a notebook, the lab would print what a run hides."""
    hidden = {name: vars(builtins).pop(name) for name in {"get_ipython"} & set(vars(builtins))}
    try:
        yield
    finally:
        vars(builtins).update(hidden)


@contextmanager
def ticking(seconds: float, tick: Callable[[], None]) -> Iterator[None]:
    """Call `tick` this often from inside whatever is running, which gets what `tick` raises.

    Pyodide keeps reading a buffer for the number of a signal. Ours has one whenever it is time.
    """
    pyodide, code = import_module("pyodide_js"), import_module("pyodide.code")
    buffer = code.run_js(f"""({{
        due: 0,
        get 0() {{
            if (performance.now() < this.due) return 0;
            this.due = performance.now() + {seconds * 1000};
            return {signal.SIGINT:d};
        }},
        set 0(cleared) {{}},
    }})""")
    before = signal.signal(signal.SIGINT, lambda *_: tick())
    pyodide.setInterruptBuffer(buffer)
    try:
        yield
    finally:
        pyodide.setInterruptBuffer(None)
        signal.signal(signal.SIGINT, before)
