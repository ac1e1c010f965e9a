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
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import parse_qsl

from nanocore.channels.access import is_local, is_token
from nanocore.log import ViewLogger
from nanocore.workbook.logs.follow import FileFollower, Filter, Follower
from nanocore.workbook.logs.reading import LogError, LogFile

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
        if not isinstance(source, ViewLogger):
            next(iter(LogFile(source)), None)  # A file that is no log is refused now.
            self._follower: Follower = FileFollower(Path(source), keep)
        elif keep is iter:
            self._follower = Follower(source)
        else:
            raise LogError("`keep` narrows a file. A ViewLogger is shown whole.")
        try:
            self._server = _Server(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise LogError(f"Cannot serve on port {port} ({error}). Choose another.") from error
        self._server.viewer = self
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

    def _answer(self, host: str, target: str) -> tuple[int, str, str]:
        """The status, the type and the text."""
        path, _, query = target.partition("?")
        token, slash, name = path.removeprefix("/").partition("/")
        if not is_local([host], origins=[]):
            return 403, "text/plain", "The viewer answers only to 127.0.0.1 and localhost."
        if not (slash and is_token(token, self.token)):
            return 404, "text/plain", "Open the whole address that the viewer printed."
        if (name := name or "viewer.html") in STATIC:
            file = Path(__file__).with_name("static") / name
            return 200, KINDS[file.suffix], file.read_text(encoding="utf-8")
        if name != "entries":
            return 404, "text/plain", "There is no such page."
        asked = dict(parse_qsl(query))
        if not re.fullmatch(r"[0-9]{1,15}", after := asked.get("after", "0")):
            return 400, "text/plain", "`after` must be a count of entries."
        news = self._follower.news(asked.get("run", ""), int(after))
        return 200, "application/json", json.dumps(news)


class _Server(ThreadingTCPServer):
    viewer: Viewer
    daemon_threads = True
    request_queue_size = 32
    allow_reuse_address = os.name != "nt"  # On Windows it would let two servers share a port.

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A tab was closed mid-answer.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        status, kind, text = self.server.viewer._answer(self.headers.get("Host", ""), self.path)
        body = text.encode("utf-8")
        self.send_response(status)
        content = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for header in (HEADERS | content).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: each request's path holds the token."""
