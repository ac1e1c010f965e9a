"""A small web server that shows a log as it grows, to this computer only.

The page asks twice a second for the entries after the last one it has. The server remembers
nothing about a page, so one that was asleep or cut off catches up by asking the same question.
"""

import json
import os
import re
import secrets
import sys
import threading
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import parse_qsl

from nanocore.channels.access import is_local
from nanocore.log import ViewLogger
from nanocore.messages import Json
from nanocore.workbook.logs.follow import CAPACITY, FileFollower, Filter, MemoryFollower, Window
from nanocore.workbook.logs.printing import entry_record
from nanocore.workbook.logs.reading import LogError, LogFile

PAGE_ENTRIES = 2_000
TOKEN = re.compile(r"[A-Za-z0-9_-]{16,}")
STATIC = ("viewer.html", "viewer.css", "viewer.js", "branches.js", "draw.js")
KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Viewer:
    """Serves a log file or a ViewLogger at `url`, from a thread, until it is closed.

    Whoever has the URL can read the log. Give a new viewer an earlier one's `port` and `token`,
    and the pages that are still open reconnect. `keep` narrows the entries of a file.
    """

    def __init__(
        self,
        source: ViewLogger | Path | str,
        *,
        port: int = 0,
        token: str | None = None,
        keep: Filter = iter,
    ) -> None:
        self.token = token or secrets.token_urlsafe(24)
        if not TOKEN.fullmatch(self.token):
            raise LogError("A viewer's token needs 16 or more letters, digits, - or _.")
        handler = partial(_Handler, self.token, *_follow(source, keep))
        try:
            self._server = _Server(("127.0.0.1", port), handler)
        except (OSError, OverflowError) as error:
            raise LogError(f"Cannot serve on port {port} ({error}). Choose another.") from error
        self.port: int = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/{self.token}/"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


Follower = FileFollower | MemoryFollower


def _follow(source: ViewLogger | Path | str, keep: Filter) -> tuple[str, Follower]:
    """A title for the page, and where its entries come from."""
    if isinstance(source, ViewLogger):
        if keep is not iter:
            raise LogError("`keep` narrows a file. A ViewLogger is shown whole.")
        return "In memory", MemoryFollower(source)
    next(iter(LogFile(source)), None)  # A file that is no log is refused now, not in the browser.
    return Path(source).name, FileFollower(Path(source), keep)


def _news(window: Window, run: str, after: int) -> Json:
    """What a page lacks if it has seen the first `after` entries of `run`."""
    gone = window.total - len(window.entries)
    start = max(after if run == window.run else 0, gone, window.total - CAPACITY)
    entries = window.entries[start - gone :][:PAGE_ENTRIES]
    return {
        "run": window.run,
        "start": start,
        "entries": [entry_record(entry) for entry in entries],
        "total": window.total,
        "capacity": CAPACITY,
        "damaged": window.damaged,
        "problem": window.problem,
    }


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 32
    allow_reuse_address = os.name != "nt"  # On Windows it would let two servers share a port.

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A tab was closed mid-answer.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, token: str, title: str, follower: Follower, *connection: Any) -> None:
        self._token, self._title, self._follower = token, title, follower
        super().__init__(*connection)

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, slash, name = path.removeprefix("/").partition("/")
        if not is_local([self.headers.get("Host", "")], origins=[]):
            self._send(HTTPStatus.FORBIDDEN, "The viewer answers only to 127.0.0.1 and localhost.")
        elif not (slash and secrets.compare_digest(token.encode(), self._token.encode())):
            self._send(HTTPStatus.NOT_FOUND, "Open the whole address that the viewer printed.")
        elif name == "entries":
            self._send_entries(dict(parse_qsl(query)))
        elif (name := name or "viewer.html") in STATIC:
            file = Path(__file__).with_name("static") / name
            self._send(HTTPStatus.OK, file.read_text(encoding="utf-8"), KINDS[file.suffix])
        else:
            self._send(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _send_entries(self, query: dict[str, str]) -> None:
        if not re.fullmatch(r"[0-9]{1,15}", after := query.get("after", "0")):
            self._send(HTTPStatus.BAD_REQUEST, "`after` must be a count of entries.")
            return
        news = _news(self._follower.window(), query.get("run", ""), int(after))
        self._send(HTTPStatus.OK, json.dumps(news | {"title": self._title}), "application/json")

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain") -> None:
        body = text.encode("utf-8")
        self.send_response(status)
        content = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for header in (HEADERS | content).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: each request's path holds the token."""
