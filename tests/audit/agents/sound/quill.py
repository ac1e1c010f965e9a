"""quill -- OpenAI Responses, streamed, stateless (store=false). One JSON document a session.

The document is {"turns": [{"ask": str, "steps": [{"output": [...], "results": {id: str}}]}]}.
A step's output and its results live together, so they cannot be parted, and a call without a
result simply renders as "we don't know". To fit, we fade: long texts get shorter, with a
marker, and after that the oldest material goes, with a note.
"""

import asyncio
import codecs
import dataclasses
import email.utils
import fcntl
import hashlib
import json
import os
import random
import re
import secrets
import time

import httpx

NO_RESULT = json.dumps({"ok": False, "error": "interrupted; outcome unknown, it may have run"})
TOO_BIG = re.compile(r"context.(length|window)|too long|above_max_length", re.I)
TERMINAL = ("response.completed", "response.incomplete", "response.failed")


class TurnFailed(Exception):
    pass


class Declined(TurnFailed):
    """The content itself is unwelcome."""


class NoRoom(Exception):
    pass


class Again(Exception):
    def __init__(self, why, after=0.0):
        self.why, self.after = why, after


@dataclasses.dataclass
class Fade:
    first_turn: int = 0
    first_step: int = 0
    result_chars: int = 8000
    ask_chars: int = 200_000


def snip(text, n):
    if len(text) <= n:
        return text
    return f"{text[: n * 3 // 4]} …[{len(text) - n} chars cut to fit]… {text[-(n // 4) :]}"


def words(output):
    return "".join(
        part.get("text") or part.get("refusal") or ""
        for item in output
        if item["type"] == "message"
        for part in item.get("content") or []
    )


def calls_in(output):
    return [item for item in output if item["type"] == "function_call"]


def render(turns, fade):
    items = []
    if fade.first_turn:
        items.append(
            {
                "role": "developer",
                "content": f"{fade.first_turn} earlier exchanges were removed to save space.",
            }
        )
    for turn in turns[fade.first_turn :]:
        current = turn is turns[-1]
        limit = fade.ask_chars if current else turn.get("seen", fade.ask_chars)
        items.append({"role": "user", "content": snip(turn["ask"], limit)})
        first = fade.first_step if current else 0
        if first:
            made = [
                c["name"] + c["arguments"][:60]
                for step in turn["steps"][:first]
                for c in calls_in(step["output"])
            ]
            items.append(
                {
                    "role": "developer",
                    "content": "Removed to save space, but already called: "
                    + snip("; ".join(made), 1500),
                }
            )
        for step in turn["steps"][first:]:
            items += step["output"]
            for call in calls_in(step["output"]):
                result = step["results"].get(call["call_id"], NO_RESULT)
                items.append(
                    {
                        "type": "function_call_output",
                        "call_id": call["call_id"],
                        "output": snip(result, fade.result_chars),
                    }
                )
    return items


def tighten(turns, fade):
    """Give up the least valuable thing that is left. False if there is none."""
    turn, older = turns[-1], len(turns) - 1 - fade.first_turn
    ask = min(len(turn["ask"]), fade.ask_chars)
    longest = min(
        fade.result_chars,
        max(
            (
                len(r)
                for t in turns[fade.first_turn :]
                for s in t["steps"]
                for r in s["results"].values()
            ),
            default=0,
        ),
    )
    if longest > 1500:
        fade.result_chars = longest // 2
    elif ask > 6000:
        fade.ask_chars = ask * 2 // 3
    elif older:
        fade.first_turn += (older + 3) // 4
    elif longest > 300:
        fade.result_chars = longest // 2
    elif fade.first_step < len(turn["steps"]) - 1:
        fade.first_step += (len(turn["steps"]) - fade.first_step) // 2
    elif ask > 1000:
        fade.ask_chars = ask * 2 // 3
    elif fade.first_step < len(turn["steps"]):
        fade.first_step += 1
    else:
        return False
    return True


async def sse(response):
    decoder, pending = codecs.getincrementaldecoder("utf-8")("replace"), ""

    def parse(frame):
        data = "\n".join(x[5:] for x in frame.split("\n") if x.startswith("data:")).strip()
        return json.loads(data) if data and data != "[DONE]" else {}

    async for raw in response.aiter_bytes():
        *frames, pending = (pending + decoder.decode(raw)).replace("\r\n", "\n").split("\n\n")
        for frame in frames:
            yield parse(frame)
    yield parse(pending)


def patience(headers):
    value = headers.get("retry-after", "0").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    date = email.utils.parsedate_tz(value)
    return email.utils.mktime_tz(date) - time.time() if date else 0.0


class Agent:
    def __init__(self, http, key, model, tools, workspace):
        self.http, self.key, self.model, self.tools = http, key, model, tools
        self.home = workspace / "quill"

    def tidy(self, text):
        text = text.encode("utf-8", "replace").decode()
        return text.replace(self.key, "<api key>") if self.key else text

    async def reply(self, session: str, text: str) -> str:
        self.home.mkdir(parents=True, exist_ok=True)
        stem = hashlib.blake2b(session.encode("utf-8", "surrogatepass"), digest_size=20).hexdigest()
        path = self.home / f"{stem}.json"
        guard = os.open(self.home / f"{stem}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            while True:
                try:
                    fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.1)
            doc = json.loads(path.read_text()) if path.exists() else {"turns": [], "first": 0}

            def save():
                draft = path.with_suffix(".tmp")
                with draft.open("w") as out:
                    json.dump(doc, out)
                    out.flush()
                    os.fsync(out.fileno())
                draft.replace(path)

            turn = {"ask": self.tidy(text) if text.strip() else "(blank)", "steps": []}
            doc["turns"].append(turn)
            save()
            try:
                return await self.work(doc, turn, save)
            except Declined:
                if not turn["steps"]:
                    doc["turns"].pop()
                    save()
                raise
        finally:
            os.close(guard)

    async def work(self, doc, turn, save):
        turns = doc["turns"]
        while len(turn["steps"]) < 32:
            fade = Fade(first_turn=doc["first"], ask_chars=turn.get("seen", Fade.ask_chars))
            while True:
                try:
                    output, cut = await self.respond(render(turns, fade))
                    break
                except NoRoom:
                    if not tighten(turns, fade):
                        raise Declined(
                            "Sorry, I can't make this fit the model's context."
                        ) from None
            doc["first"], turn["seen"] = fade.first_turn, fade.ask_chars
            known = {c["call_id"] for t in turns for s in t["steps"] for c in calls_in(s["output"])}
            todo = []
            for call in calls_in(output):
                if not call.get("call_id") or call["call_id"] in known:
                    call["call_id"] = "call_" + secrets.token_hex(12)
                known.add(call["call_id"])
                try:
                    args = json.loads(call.get("arguments") or "{}")
                except ValueError:
                    args = None
                if not isinstance(args, dict) or not call.get("arguments"):
                    call["arguments"] = "{}"
                todo.append((call, args))
            ids = {item.get("id") for t in turns for s in t["steps"] for item in s["output"]}
            for item in output:
                if item["type"] != "reasoning" and item.get("id") in ids:
                    item.pop("id", None)
                ids.add(item.get("id"))
            step = {"output": output, "results": {}}
            turn["steps"].append(step)
            save()
            if not todo:
                answer = words(output)
                if cut:
                    answer += "\n\n— incomplete: the model ran out of output tokens."
                if len(turn["ask"]) > fade.ask_chars:
                    answer += "\n\n— your message was too long, so its middle was left out."
                return answer
            for call, args in todo:
                verdict = await self.invoke(call["name"], args, cut)
                step["results"][call["call_id"]] = self.tidy(
                    json.dumps(verdict, ensure_ascii=False)
                )
                save()
        raise TurnFailed("Sorry, the model kept calling tools, so I stopped it.")

    async def invoke(self, name, args, cut):
        if cut:
            return {"ok": False, "error": "not run: the response was cut short"}
        if name not in self.tools:
            return {"ok": False, "error": f"unknown tool {name}", "tools": list(self.tools)}
        if not isinstance(args, dict):
            return {"ok": False, "error": "not run: arguments were not a valid JSON object"}
        try:
            async with asyncio.timeout(150):
                value = await self.tools[name].run(args)
            return {"ok": True, "result": snip(self.tidy(str(value)), 40_000)}
        except TimeoutError:
            return {"ok": False, "error": "timed out; outcome unknown, it may have run"}
        except Exception as e:
            return {"ok": False, "error": f"{type(e).__name__}: {e}", "note": "it may have run"}

    async def respond(self, items):
        body = {
            "model": self.model,
            "instructions": "Be useful and be brief.",
            "input": items,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if self.tools:
            body["tools"] = [
                {"type": "function", "strict": False, **t.definition["function"]}
                for t in self.tools.values()
            ]
        tries = 0
        while True:
            tries += 1
            try:
                async with asyncio.timeout(360):
                    return await self.once(body)
            except Again as e:
                why, after = e.why, e.after
            except (httpx.HTTPError, TimeoutError, ValueError) as e:
                why, after = type(e).__name__, 0.0
            if tries == 5 or after > 240:
                raise TurnFailed(f"Sorry, the provider isn't answering properly ({why}).")
            await asyncio.sleep(max(after, 2.0**tries) + random.random())

    async def once(self, body):
        final, finished = None, []
        async with self.http.stream("POST", "responses", json=body) as r:
            if r.status_code != 200:
                detail = self.tidy((await r.aread()).decode(errors="replace"))
                why = f"{r.status_code} {detail[:300]}"
                if r.status_code == 413 or (r.status_code == 400 and TOO_BIG.search(detail)):
                    raise NoRoom
                busy = r.status_code in (408, 409, 429) and "insufficient_quota" not in detail
                if busy or r.status_code >= 500:
                    raise Again(why, patience(r.headers))
                raise (Declined if r.status_code == 400 else TurnFailed)(f"Provider said no: {why}")
            async for event in sse(r):
                kind = event.get("type")
                if kind == "response.output_item.done":
                    finished.append(event["item"])
                elif kind == "error":
                    final = {"error": event}
                    break
                elif kind in TERMINAL:
                    final = event["response"]
                    break
        if final is None:
            raise Again("the stream ended early")
        if final.get("error") or final.get("status") == "failed":
            detail = self.tidy(json.dumps(final.get("error")))
            raise NoRoom if TOO_BIG.search(detail) else Again(detail[:300])
        if (final.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise Declined("Sorry, the provider's content filter stopped that answer.")
        output = final.get("output") or finished
        output = json.loads(self.tidy(json.dumps(output, ensure_ascii=False)))
        while output and output[-1]["type"] == "reasoning":  # invalid without a following item
            output.pop()
        if not calls_in(output) and not words(output).strip():
            raise Again("empty response")
        return output, final.get("status") == "incomplete"
