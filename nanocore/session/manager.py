"""Session files: one for each key, only ever appended to."""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from nanocore import log
from nanocore.clock import SYSTEM_CLOCK, Clock
from nanocore.messages import Json, Message, to_dict
from nanocore.session.records import FORMAT_VERSION, append, set_aside, writing
from nanocore.session.session import Session

LOCK_POLL_S = 0.02


def file_stem(key: str) -> str:
    """A readable part for people, and a hash so that two keys never share a file.

    The readable part alone would confuse `a:b` with `a_b`, and on Windows or macOS `A` with `a`.
    """
    readable = re.sub(r"[^a-z0-9-]+", "_", key.lower())[:40]
    digest = hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{readable}-{digest[:20]}"


class SessionManager:
    """Reads and appends to the files under `<workspace>/sessions`.

    With `shared=False` the caller promises that no other process uses the workspace.
    """

    def __init__(
        self,
        workspace: Path,
        clock: Clock = SYSTEM_CLOCK,
        *,
        file_stem: Callable[[str], str] = file_stem,
        shared: bool = True,
    ) -> None:
        self.folder = workspace / "sessions"
        self._locks_folder = workspace / "locks"
        for folder in (self.folder, self._locks_folder, workspace / "checkpoints"):
            folder.mkdir(parents=True, exist_ok=True)
        self._clock = clock
        self._file_stem = file_stem
        self._shared = shared
        self._sessions: dict[str, Session] = {}

    def path(self, key: str) -> Path:
        return self.folder / f"{self._file_stem(key)}.jsonl"

    @asynccontextmanager
    async def lock(self, key: str) -> AsyncIterator[None]:
        """Keep other processes out of a session. The system frees the lock if its holder dies."""
        if not self._shared:
            yield
            return
        from filelock import lock_descriptor, unlock_descriptor  # Slow, and the lab needs none.

        with (self._locks_folder / f"{self._file_stem(key)}.lock").open("ab", buffering=0) as file:
            if not lock_descriptor(file.fileno(), blocking=False):
                log.info("nanocore.session.busy", f"Waiting for another process to leave {key}")
                while not lock_descriptor(file.fileno(), blocking=False):
                    await asyncio.sleep(LOCK_POLL_S)  # Blocking would stall every other session.
            try:
                yield
            finally:
                unlock_descriptor(file.fileno())

    def get_or_create(self, key: str) -> Session:
        """Return the session, having read only what was appended since the last call."""
        session = self._sessions.get(key) or Session(key, self.path(key))
        try:
            with session.path.open("rb", buffering=0) as file:
                replaced = file.read(len(session.first_bytes)) != session.first_bytes
                grown = file.seek(0, os.SEEK_END) - session.size
                if replaced or grown < 0 or (grown and session.ends_mid_line):
                    session = Session(key, session.path)
                file.seek(session.size)
                if new := file.read():
                    session.absorb(new)
        except FileNotFoundError:
            if session.size:
                session = Session(key, session.path)
        self._sessions[key] = session
        return session

    def save(
        self,
        session: Session,
        messages: Sequence[Message],
        *,
        latency_ms: int | None = None,
        command: bool = False,
    ) -> None:
        """Append messages to the session's file. The latency goes on the last of them."""
        extra: Json = {"timestamp": self._timestamp()} | ({"_command": True} if command else {})
        records = [to_dict(message) | extra for message in messages]
        if latency_ms is not None:
            records[-1]["latency_ms"] = latency_ms
        header = [] if session.header else [self._metadata_record(session, {}, 0)]
        self._append(session, header + records)
        for record in records:
            log.log_fields("nanocore.message.stored", record)

    def save_metadata(
        self, session: Session, changes: Json, last_consolidated: int | None = None
    ) -> None:
        """Append a metadata line. It supersedes the earlier ones, which stay where they are."""
        if last_consolidated is None:
            last_consolidated = session.last_consolidated
        record = self._metadata_record(session, session.metadata | changes, last_consolidated)
        if record["metadata"].get("summary"):
            record["kept"] = session.last_consolidated + len(session.history) - last_consolidated
        self._append(session, [record])

    def archive(self, session: Session) -> None:
        """Move the session's file to `sessions/archive`, and start an empty one."""
        if session.size:
            target = set_aside(session.path, "archive")
            log.info("nanocore.session.archived", f"Archived the session as {target.name}")
        self.save_metadata(self.get_or_create(session.key), {})

    def flush(self) -> int:
        """Force every session used onto the disk, and say how many there were.

        An append already outlives the process. This makes it outlive a power cut too.
        """
        paths = [session.path for session in self._sessions.values() if session.path.exists()]
        for path in paths:
            with writing(path), path.open("ab") as file:
                os.fsync(file.fileno())
        return len(paths)

    def _append(self, session: Session, records: list[Json]) -> None:
        written = append(session.path, records)
        if session.path.stat().st_size == session.size + len(written):
            session.absorb(written)
        else:  # An earlier write failed halfway, and left bytes that we have not seen.
            session.absorb(session.path.read_bytes()[session.size :])
        kinds = [record.get("role", "metadata") for record in records]
        log.log("nanocore.session.saved", file=session.path.name, records=kinds, bytes=len(written))

    def _metadata_record(self, session: Session, metadata: Json, last_consolidated: int) -> Json:
        now = self._timestamp()
        return {
            "_type": "metadata",
            "key": session.key,
            "version": FORMAT_VERSION,
            "created_at": session.header.created_at if session.header else now,
            "updated_at": now,
            "metadata": metadata,
            "last_consolidated": last_consolidated,
        }

    def _timestamp(self) -> str:
        return datetime.fromtimestamp(self._clock.now(), UTC).isoformat()
