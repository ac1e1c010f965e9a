"""Exercise 27: ask first."""

import asyncio
import json
import uuid
from pathlib import Path

from nanocore import AgentHook, HookContext, ToolCall


class Approvals(AgentHook):
    """Requests and decisions are on disk. Only the waiting is in memory."""

    def __init__(self, folder: Path, guarded: set[str], patience: float | None = None) -> None:
        self.guarded, self.patience = guarded, patience
        self._file = folder / "requests.json"
        self._requests = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        self._waiting: dict[str, asyncio.Event] = {}

    def pending(self) -> list[dict]:
        return [{"id": id, **r["call"]} for id, r in self._requests.items() if r["allow"] is None]

    def decide(self, id: str, allow: bool) -> None:
        if self._requests[id]["allow"] is not None:
            raise KeyError(id)
        self._requests[id]["allow"] = allow
        self._save()
        if id in self._waiting:
            self._waiting[id].set()

    async def refuse_tool_call(self, context: HookContext, call: ToolCall) -> str | None:
        if call.name not in self.guarded:
            return None
        asked = {"session": context.session_key, "tool": call.name, "arguments": call.arguments}
        id = self._left_behind(asked) or uuid.uuid4().hex
        request = self._requests.setdefault(id, {"call": asked, "allow": None})
        self._save()
        self._waiting[id] = asyncio.Event()
        try:
            if request["allow"] is None:
                await asyncio.wait_for(self._waiting[id].wait(), self.patience)
        except TimeoutError:
            return "nobody approved this call in time"
        finally:
            # Before the tool starts: a crash may then cost a yes, but never doubles a payment.
            del self._waiting[id], self._requests[id]
            self._save()
        return None if request["allow"] else "the user declined this call"

    def _left_behind(self, asked: dict) -> str | None:
        same = (id for id, request in self._requests.items() if request["call"] == asked)
        return next((id for id in same if id not in self._waiting), None)

    def _save(self) -> None:
        draft = self._file.with_suffix(".part")
        draft.write_text(json.dumps(self._requests), encoding="utf-8")
        draft.replace(self._file)  # Whole or not at all.
