"""One chat's envelopes, and one client's queue. Both are bounded."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from nanocore.bus.runtime_events import RunStatus
from nanocore.channels.frames import encode
from nanocore.messages import Json

Callback = Callable[[], None]


@dataclass(frozen=True)
class Limits:
    window_envelopes: int = 2000  # What one chat keeps for replay, by count
    window_bytes: int = 256 * 1024  # and by size.
    backlog_bytes: int = 4 * 1024 * 1024  # How far a client may fall behind: over one window.
    chats: int = 256  # Past this many, those that are not in use are forgotten.


class Client:
    """The frames that wait for one connection."""

    def __init__(self, backlog_bytes: int, on_frame: Callback, on_drop: Callback) -> None:
        self.chat: Chat | None = None
        self.dropped = False
        self._waiting: deque[str] = deque()
        self._room = backlog_bytes
        self._on_frame, self._on_drop = on_frame, on_drop

    def send(self, frame: str) -> None:
        """Never waits, so a slow client holds up nobody. One that is too far behind is dropped.

        Skipping a frame instead would leave it a hole that it had not been told about.
        """
        if self._room <= 0:
            self.drop()
        elif not self.dropped:
            self._waiting.append(frame)
            self._room -= len(frame)
            self._on_frame()

    def drop(self) -> None:
        """Give up on this connection. Its client may come back for what it missed."""
        if not self.dropped:
            self.dropped = True
            self._waiting.clear()
            self._on_drop()

    def take(self) -> str | None:
        """The oldest waiting frame, if any. `list(iter(client.take, None))` takes them all."""
        if not self._waiting:
            return None
        self._room += len(self._waiting[0])
        return self._waiting.popleft()


class Chat:
    """Numbers a chat's envelopes from 1, and keeps the latest for clients that come back.

    None of this survives a restart, after which the numbers begin again. The epoch says which
    run of numbers an envelope belongs to, so that an old 7 is never taken for a new one.
    """

    def __init__(self, id: str, epoch: str, limits: Limits) -> None:
        self.id, self.epoch = id, epoch
        self.seq = 0
        self.status: RunStatus = "idle"
        self.clients: set[Client] = set()
        self._window: deque[str] = deque()
        self._size = 0
        self._limits = limits

    @property
    def forgotten(self) -> int:
        """Envelopes up to this number have left the window."""
        return self.seq - len(self._window)

    def frame(self, body: Json) -> str:
        """Address a frame. Only an envelope has a `seq` as well."""
        return encode(body | {"chat": self.id, "epoch": self.epoch})

    def publish(self, body: Json) -> None:
        """Put the body in the next envelope, keep that, and send it to whoever is attached."""
        self.seq += 1
        if body["type"] == "status":
            self.status = body["status"]
        envelope = self.frame(body | {"seq": self.seq})
        self._keep(envelope)
        for client in self.clients:
            client.send(envelope)

    def since(self, after: int) -> list[str]:
        """The envelopes with a higher number that are still in the window."""
        return list(islice(self._window, max(after - self.forgotten, 0), None))

    def _keep(self, envelope: str) -> None:
        self._window.append(envelope)
        self._size += len(envelope)
        limits = self._limits
        while len(self._window) > limits.window_envelopes or self._size > limits.window_bytes:
            self._size -= len(self._window.popleft())
