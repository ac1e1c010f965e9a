"""Relay: Anthropic Messages, streamed, written as small collaborating objects.

Wire talks to the provider. Spool keeps a session as numbered snapshot files, of which the
newest counts. Agent runs the loop, and when the context is full it has the model write
hand-over notes and carries on from those.
"""

import asyncio
import fcntl
import hashlib
import json
import os
import re
import time
import uuid
from email.utils import mktime_tz, parsedate_tz

import httpx

PERSONA = "You are Relay, an assistant with tools."
NOTES_TASK = (
    "Write a summary of this transcript as hand-over notes, 200 words at most. Keep "
    "facts, names, numbers, open requests and actions already taken."
)
DOUBT = "Whether it took effect is unknown. Do not repeat it without checking."


class TurnFailed(Exception):
    """`kind` is one of: full, content, blank, busy, fatal."""

    def __init__(self, message, kind="fatal", delay=0.0):
        super().__init__(message)
        self.kind, self.delay = kind, delay


async def bounded(work, timeout):
    async with asyncio.timeout(timeout):  # 3.11's wait_for can swallow a cancellation
        return await work


def elide(text, most):
    if len(text) <= most:
        return text
    side = most // 2 - 25
    return f"{text[:side]}\n[[{len(text) - 2 * side} characters elided]]\n{text[-side:]}"


def text_of(blocks):
    return "".join(b["text"] for b in blocks if b["type"] == "text")


class Wire:
    def __init__(self, http, key, model):
        self.http, self.key, self.model = http, key, model

    def safe(self, text):
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        return text.replace(self.key, "[secret]") if self.key else text

    async def send(self, system, messages, tools=()):
        body = {
            "model": self.model,
            "max_tokens": 2048,
            "stream": True,
            "system": system,
            "messages": messages,
        }
        if tools:
            body["tools"] = tools
        for n in range(6):
            try:
                return await bounded(self._exchange(body), timeout=420)
            except (httpx.HTTPError, TimeoutError, ValueError, KeyError) as e:
                problem = TurnFailed(f"Lost contact with the model: {type(e).__name__}", "busy")
            except TurnFailed as e:
                problem = e
            if problem.kind not in ("busy", "blank") or n == 5 or problem.delay > 300:
                raise problem
            await asyncio.sleep(max(problem.delay, 1.5 * 2**n))
        return None

    def _classify(self, status, detail, after=""):
        message = f"Model API error {status}: {self.safe(detail)[:400]}"
        if status == 413 or (
            status == 400 and re.search("too long|context.(window|limit|length)", detail, re.I)
        ):
            return TurnFailed(message, "full")
        if status in (408, 409, 429) or status >= 500:
            try:
                delay = float(after or 0)
            except ValueError:
                delay = mktime_tz(when) - time.time() if (when := parsedate_tz(after)) else 0
            return TurnFailed(message, "busy", delay)
        return TurnFailed(message, "content" if status == 400 else "fatal")

    async def _events(self, response):
        rest, data = b"", b""
        async for chunk in response.aiter_bytes():
            rest += chunk
            while b"\n" in rest:
                line, rest = rest.split(b"\n", 1)
                if line.startswith(b"data:"):
                    data += line[5:]
                elif not line.strip() and data.strip():
                    yield json.loads(data)
                    data = b""
        data += rest[5:] if rest.startswith(b"data:") else b""
        if data.strip():
            yield json.loads(data)

    async def _exchange(self, body):
        parts, inputs, stop = {}, {}, None
        headers = {"anthropic-version": "2023-06-01"}
        async with self.http.stream("POST", "messages", json=body, headers=headers) as r:
            if r.status_code != 200:
                await r.aread()
                raise self._classify(r.status_code, r.text, r.headers.get("retry-after", ""))
            async for event in self._events(r):
                match event.get("type"):
                    case "content_block_start":
                        parts[event["index"]] = dict(event["content_block"])
                    case "content_block_delta":
                        i, delta = event["index"], event["delta"]
                        inputs[i] = inputs.get(i, "") + delta.get("partial_json", "")
                        for field in ("text", "thinking", "signature"):
                            if field in delta:
                                parts[i][field] = (parts[i].get(field) or "") + delta[field]
                    case "message_delta":
                        stop = event["delta"].get("stop_reason") or stop
                    case "message_stop":
                        break
                    case "error":
                        detail = json.dumps(event.get("error"))
                        raise self._classify(400 if "invalid_request" in detail else 529, detail)
        if stop is None:
            raise TurnFailed("The model's stream was cut off.", "busy")
        if stop == "refusal":
            raise TurnFailed("The model refused this request.", "content")
        blocks = []
        for i, block in sorted(parts.items()):
            if block["type"] == "tool_use" and inputs.get(i, "").strip():
                try:
                    block["input"] = json.loads(inputs[i])
                except ValueError:
                    block["input"] = None
            if block["type"] != "text" or block["text"].strip():
                blocks.append(json.loads(self.safe(json.dumps(block, ensure_ascii=False))))
        if not any(b["type"] in ("text", "tool_use") for b in blocks):
            raise TurnFailed("The model sent an empty response.", "blank")
        return blocks, stop in ("max_tokens", "model_context_window_exceeded")


class Spool:
    """`notes` covers what is gone; `past` is earlier turns; `live` is the turn in hand."""

    def __init__(self, folder):
        self.folder = folder

    async def __aenter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.lock = (self.folder / "lock").open("a")
        try:
            while True:
                try:
                    fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.5)
            self.serial = max((int(p.stem) for p in self.folder.glob("*.json")), default=0)
            state = {"notes": "", "messages": []}
            if self.serial:
                state = json.loads((self.folder / f"{self.serial}.json").read_text())
            self.notes, self.past, self.live = state["notes"], state["messages"], []
        except BaseException:
            self.lock.close()
            raise
        return self

    async def __aexit__(self, *_):
        self.lock.close()

    def commit(self):
        self.serial += 1
        with (self.folder / "next").open("w") as f:
            json.dump({"notes": self.notes, "messages": self.past + self.live}, f)
            f.flush()
            os.fsync(f.fileno())
        (self.folder / "next").replace(self.folder / f"{self.serial}.json")
        (self.folder / f"{self.serial - 1}.json").unlink(missing_ok=True)

    def messages(self):
        merged = []
        for m in self.past + self.live:
            if merged and merged[-1]["role"] == m["role"]:
                merged[-1]["content"] += m["content"]
            else:
                merged.append({"role": m["role"], "content": list(m["content"])})
        if self.notes:
            notes = f"<summary_of_earlier_turns>\n{self.notes}\n</summary_of_earlier_turns>"
            merged[0]["content"].insert(0, {"type": "text", "text": notes})
        return merged


class Agent:
    def __init__(self, http, key, model, tools, workspace):
        self.wire, self.tools, self.root = Wire(http, key, model), tools, workspace / "relay"
        self.specs = [
            {
                "name": f["name"],
                "description": f.get("description", ""),
                "input_schema": f.get("parameters") or {"type": "object"},
            }
            for f in (t.definition["function"] for t in tools.values())
        ]

    async def reply(self, session: str, text: str) -> str:
        folder = hashlib.sha256(session.encode("utf-8", "surrogatepass")).hexdigest()[:40]
        async with Spool(self.root / folder) as spool:
            said = self.wire.safe(text) if text.strip() else "[no text]"
            spool.live.append({"role": "user", "content": [{"type": "text", "text": said}]})
            spool.commit()
            for step in range(36):
                try:
                    blocks, cut = await self._think(spool)
                except TurnFailed as e:
                    if step == 0 and e.kind in ("full", "content"):
                        spool.live.clear()
                        spool.commit()
                    raise
                spool.live.append({"role": "assistant", "content": blocks})
                uses = [b for b in blocks if b["type"] == "tool_use"]
                if not uses:
                    spool.commit()
                    return text_of(blocks) + (" [reply cut short: token limit]" if cut else "")
                await self._act(spool, uses, cut)
            raise TurnFailed("Too many tool steps for one message; stopping here.")

    async def _act(self, spool, uses, cut):
        """Results are written ahead as 'not started', so every snapshot is a valid history."""
        seen = {b.get("tool_use_id") for m in spool.past + spool.live for b in m["content"]}
        slots, inputs = [], []
        for use in uses:
            if use.get("id") in seen or not re.fullmatch(r"[A-Za-z0-9_-]+", use.get("id") or ""):
                use["id"] = f"toolu_{uuid.uuid4().hex[:24]}"
            seen.add(use["id"])
            inputs.append(json.loads(json.dumps(use.get("input"))))  # a tool may change its copy
            if not isinstance(use.get("input"), dict):
                use["input"] = {}
            use["name"] = use.get("name") or "unnamed"
            slots.append(
                {
                    "type": "tool_result",
                    "tool_use_id": use["id"],
                    "is_error": True,
                    "content": "Interrupted before this call was started.",
                }
            )
        spool.live.append({"role": "user", "content": slots})
        for use, arguments, slot in zip(uses, inputs, slots, strict=False):
            slot["content"] = f"Interrupted while running. {DOUBT}"
            spool.commit()
            if cut or not isinstance(arguments, dict):
                out = "Error: the input was incomplete or not a valid JSON object. Nothing was run."
            elif use["name"] not in self.tools:
                out = f"Error: there is no tool called {use['name']}."
            else:
                try:
                    out = str(await bounded(self.tools[use["name"]].run(arguments), 240))
                    slot["is_error"] = False
                except TimeoutError:
                    out = f"Error: timed out. {DOUBT}"
                except Exception as e:
                    out = f"Error: {type(e).__name__}: {e}. {DOUBT}"
            slot["content"] = elide(self.wire.safe(out), 5000) if out.strip() else "[no output]"
            spool.commit()

    async def _think(self, spool):
        while True:
            try:
                return await self.wire.send(PERSONA, spool.messages(), self.specs)
            except TurnFailed as e:
                if e.kind != "full":
                    raise
            results = [
                b
                for b in spool.live[-1]["content"]
                if b["type"] == "tool_result" and len(b["content"]) > 600
            ]
            if spool.past:
                spool.notes = await self._notes(spool.notes, spool.past)
                spool.past = []
            elif len(spool.live) > 3:
                spool.notes = await self._notes(spool.notes, spool.live[:-2])
                del spool.live[1:-2]
            elif results:
                for block in results:
                    half = len(block["content"]) // 2
                    block["content"] = elide(block["content"], half)
            elif len(spool.live) > 1:
                spool.notes = await self._notes(spool.notes, spool.live)
                del spool.live[1:]
            else:
                raise TurnFailed("This message is too long for the model to read.", "full")
            spool.commit()

    async def _notes(self, notes, messages):
        lines = []
        for m in messages:
            for b in m["content"]:
                if b["type"] == "text":
                    lines.append(f"{m['role'].title()}: {elide(b['text'], 30_000)}")
                elif b["type"] == "tool_use":
                    lines.append(f"Call: {b['name']} {json.dumps(b['input'], ensure_ascii=False)}")
                elif b["type"] == "tool_result":
                    lines.append(f"Result: {b['content']}")
        pages = ["\n".join(lines)]
        while pages:
            page = pages.pop(0)
            ask = f"{NOTES_TASK}\n\n<notes>{notes}</notes>\n<transcript>{page}</transcript>"
            try:
                blocks, cut = await self.wire.send(PERSONA, [{"role": "user", "content": ask}])
            except TurnFailed as e:
                if e.kind == "full" and len(page) > 400:
                    pages[:0] = [page[: len(page) // 2], page[len(page) // 2 :]]
                    continue
                if e.kind not in ("blank", "content"):
                    raise
                blocks, cut = [], False
            fresh = "" if cut else text_of(blocks)
            notes = elide(fresh or f"{notes}\n(summary failed; raw extract follows)\n{page}", 2000)
        return notes
