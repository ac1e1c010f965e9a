"""Clerk. Anthropic Messages, no streaming, SQLite.

The database holds everything that was said. A request holds a window on it: when the
provider says the window is too big, old turns fall out, and a note tells the model so.
"""

import asyncio
import fcntl
import hashlib
import json
import re
import sqlite3
import time
import uuid
from contextlib import asynccontextmanager, closing
from email.utils import parsedate_to_datetime

import httpx

SCHEMA = """
CREATE TABLE IF NOT EXISTS entry (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT, turn INTEGER, role TEXT, blocks TEXT);
CREATE TABLE IF NOT EXISTS horizon (session TEXT PRIMARY KEY, turn INTEGER);
"""
ROUNDS = 30
BACKOFF = (1, 3, 9, 20)
CAUTION = "It may or may not have gone through; verify before repeating it."


class TurnFailed(Exception):
    pass


class Unacceptable(TurnFailed):
    """It is the content that the provider objects to."""


class Overflow(Exception):
    pass


async def bounded(work, timeout):
    async with asyncio.timeout(timeout):  # 3.11's wait_for can swallow a cancellation
        return await work


def abridge(text, keep):
    if len(text) <= keep:
        return text
    return f"{text[:keep]}\n<truncated: showing {keep} of {len(text)} characters>"


def say(text):
    return {"type": "text", "text": text}


def outcome(call_id, text, failed):
    return {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed}


class Book:
    """One session's rows. Autocommit: no transaction is ever open across an await."""

    def __init__(self, db, session):
        self.db, self.session = db, session

    def rows(self):
        found = self.db.execute(
            "SELECT turn, role, blocks FROM entry WHERE session = ? ORDER BY id", (self.session,)
        )
        return [(turn, role, json.loads(blocks)) for turn, role, blocks in found]

    def blocks(self, kind):
        return [(turn, b) for turn, _, blocks in self.rows() for b in blocks if b["type"] == kind]

    def put(self, turn, role, blocks):
        self.db.execute(
            "INSERT INTO entry (session, turn, role, blocks) VALUES (?, ?, ?, ?)",
            (self.session, turn, role, json.dumps(blocks)),
        )

    def strike(self, turn):
        self.db.execute("DELETE FROM entry WHERE session = ? AND turn = ?", (self.session, turn))

    def horizon(self):
        row = self.db.execute(
            "SELECT turn FROM horizon WHERE session = ?", (self.session,)
        ).fetchone()
        return row[0] if row else 0

    def move_horizon(self, turn):
        self.db.execute("REPLACE INTO horizon VALUES (?, ?)", (self.session, turn))


def window(rows, horizon, skip, keep):
    """Turns from `horizon` on, less the first `skip` tool rounds of the current one."""
    now, step, messages, skipped = rows[-1][0], 0, [], []
    for turn, role, blocks in rows:
        step += turn == now and role == "assistant"
        if turn < horizon:
            continue
        if 0 < step <= skip:
            skipped += [
                f"{b['name']} {abridge(json.dumps(b['input']), 60)}"
                for b in blocks
                if b["type"] == "tool_use"
            ]
            continue
        blocks = [
            dict(b, content=abridge(b["content"], keep)) if b["type"] == "tool_result" else b
            for b in blocks
        ]
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    if skipped:
        note = "<note>Calls you already made for this request, omitted for space:\n{}</note>"
        messages[0]["content"].insert(0, say(note.format(abridge("\n".join(skipped), 2000))))
    if horizon:
        note = f"<note>The first {horizon} turns were dropped to fit the context window.</note>"
        messages[0]["content"].insert(0, say(note))
    return messages


class Agent:
    def __init__(self, http, key, model, tools, workspace):
        self.http, self.key, self.model = http, key, model
        self.tools, self.workspace = tools, workspace

    def scrub(self, value):
        if isinstance(value, dict):
            return {self.scrub(k): self.scrub(v) for k, v in value.items()}
        if isinstance(value, list):
            return [self.scrub(v) for v in value]
        if not isinstance(value, str):
            return value
        value = re.sub("[\ud800-\udfff]", "\ufffd", value)
        return value.replace(self.key, "***") if self.key else value

    @asynccontextmanager
    async def desk(self, session):
        tag = hashlib.sha256(json.dumps(session).encode()).hexdigest()
        self.workspace.mkdir(parents=True, exist_ok=True)
        with (self.workspace / f"clerk-{tag}.lock").open("a") as latch:
            while True:
                try:
                    fcntl.flock(latch, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.25)
            with closing(sqlite3.connect(self.workspace / "clerk.db", isolation_level=None)) as db:
                db.executescript(SCHEMA)
                yield Book(db, tag)

    async def reply(self, session: str, text: str) -> str:
        if not text.strip():
            raise TurnFailed("There was nothing in that message.")
        async with self.desk(session) as book:
            settled = {b["tool_use_id"] for _, b in book.blocks("tool_result")}
            for old, call in book.blocks("tool_use"):
                if call["id"] not in settled:
                    book.put(old, "user", [outcome(call["id"], f"Interrupted. {CAUTION}", True)])
            turn = max((t for t, _, _ in book.rows()), default=-1) + 1
            book.put(turn, "user", [say(self.scrub(text))])
            try:
                return await self.converse(book, turn)
            except Unacceptable:
                if book.rows()[-1][2][0]["type"] == "text":  # nothing was done: forget it
                    book.strike(turn)
                raise

    async def converse(self, book, turn):
        for done in range(ROUNDS):
            answer = await self.fit_and_ask(book, turn, done)
            stop = answer.get("stop_reason")
            if stop == "refusal":
                raise Unacceptable("The model declined to answer that.")
            cut = stop in ("max_tokens", "model_context_window_exceeded")
            blocks = [b for b in answer["content"] if b["type"] != "text" or b["text"].strip()]
            taken = {b["id"] for _, b in book.blocks("tool_use")}
            calls = []
            for block in blocks:
                if block["type"] != "tool_use":
                    continue
                if (
                    not re.fullmatch(r"[A-Za-z0-9_-]+", block.get("id") or "")
                    or block["id"] in taken
                ):
                    block["id"] = "toolu_" + uuid.uuid4().hex
                taken.add(block["id"])
                calls.append(dict(block))
                block["name"] = block.get("name") or "unnamed"
                if not isinstance(block.get("input"), dict):
                    block["input"] = {}
            book.put(turn, "assistant", blocks)
            if not calls:
                words = "".join(b["text"] for b in blocks if b["type"] == "text")
                return words + (
                    "\n\n(This answer was truncated by the length limit.)" if cut else ""
                )
            for call in calls:
                said, failed = await self.perform(call, cut)
                said = abridge(self.scrub(said), 50_000) if said.strip() else "(empty)"
                book.put(turn, "user", [outcome(call["id"], said, failed)])
        raise TurnFailed(f"I gave up: {ROUNDS} rounds of tool use and still no answer.")

    async def perform(self, call, cut):
        tool = self.tools.get(call.get("name"))
        if cut:
            return "Not executed: the call was truncated. Send it again, shorter.", True
        if tool is None:
            return f"No such tool: {call.get('name')}", True
        if not isinstance(call.get("input"), dict):
            return "Not executed: the input is invalid, it has to be a JSON object.", True
        try:
            return str(await bounded(tool.run(call["input"]), 180)), False
        except TimeoutError:
            return f"Timed out. {CAUTION}", True
        except Exception as exc:
            return f"The tool raised {type(exc).__name__}: {exc}. {CAUTION}", True

    async def fit_and_ask(self, book, turn, done):
        rows, horizon, skip, keep = book.rows(), book.horizon(), 0, 8000
        while True:
            try:
                answer = await self.ask(window(rows, horizon, skip, keep))
            except Overflow:
                longest = max(
                    (len(b["content"]) for t, b in book.blocks("tool_result") if t >= horizon),
                    default=0,
                )
                if min(keep, longest) > 2000:
                    keep //= 2
                elif horizon < turn:
                    horizon += max(1, (turn - horizon) // 3)
                elif min(keep, longest) > 250:
                    keep //= 2
                elif skip < done:
                    skip += max(1, (done - skip) // 2)
                else:
                    raise Unacceptable(
                        "Your message is too long for the model; split it up."
                    ) from None
            else:
                book.move_horizon(horizon)  # only once we know that giving up those turns helped
                return answer

    async def ask(self, messages):
        body = {
            "model": self.model,
            "max_tokens": 2048,
            "messages": messages,
            "system": "You are a careful assistant.",
        }
        specs = [t.definition["function"] for t in self.tools.values()]
        if specs:
            body["tools"] = [
                {
                    "name": s["name"],
                    "description": s.get("description", ""),
                    "input_schema": s.get("parameters") or {"type": "object"},
                }
                for s in specs
            ]
        for pause in (*BACKOFF, None):
            asked = 0
            try:
                response = await bounded(
                    self.http.post(
                        "messages", json=body, headers={"anthropic-version": "2023-06-01"}
                    ),
                    300,
                )
            except (httpx.HTTPError, TimeoutError) as exc:
                why = f"connection trouble ({type(exc).__name__})"
            else:
                code = response.status_code
                why = f"HTTP {code}: {self.scrub(response.text)[:400]}"
                if code == 200:
                    if answer := self.usable(response):
                        return answer
                    why = "an empty or unreadable reply"
                elif code == 413 or (
                    code == 400
                    and re.search(r"too long|context.(limit|window|length)", response.text, re.I)
                ):
                    raise Overflow
                elif code == 400:
                    raise Unacceptable(f"The request was refused with {why}")
                elif code < 500 and code not in (408, 409, 429):
                    raise TurnFailed(f"The request was refused with {why}")
                asked = seconds(response.headers.get("retry-after", "0"))
            if pause is None or asked > 300:
                raise TurnFailed(f"The model is unavailable, try later. Last time: {why}")
            await asyncio.sleep(max(pause, asked))
        return None

    def usable(self, response):
        try:
            answer = self.scrub(response.json())
            if answer.get("stop_reason") == "refusal" or any(
                b["type"] == "tool_use" or b.get("text", "").strip() for b in answer["content"]
            ):
                return answer
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        return None


def seconds(header):
    try:
        return float(header)
    except ValueError:
        try:
            return parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return 0
