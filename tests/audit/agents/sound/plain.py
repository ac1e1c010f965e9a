# plain.py: the boring one. Chat Completions, no streaming, a handful of functions.
#
# A session is a directory with one JSON file per turn. Only the current turn's file is
# ever rewritten (apart from repairs). We learn the context limit by being refused, and
# pack each request newest-first into that budget, saying what was left out.
# Tool calls from one reply run one after another, in the order given.

import asyncio
import email.utils
import fcntl
import hashlib
import json
import os
import re
import time
import uuid

import httpx

PROMPT = "You are a helpful assistant."
MAX_LOOPS = 25
TOOL_TIMEOUT = 90
MAX_RESULT = 4000
KEEP_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
LOST = "ERROR: no result was recorded. The call may have run; outcome unknown. Check first."


class TurnFailed(Exception):
    pass


class BadInput(TurnFailed):
    pass


class ContextFull(Exception):
    pass


async def bounded(work, timeout):
    async with asyncio.timeout(timeout):  # 3.11's wait_for can swallow a cancellation
        return await work


def sanitize(s, key):
    s = "".join("?" if 0xD800 <= ord(c) <= 0xDFFF else c for c in s)
    return s.replace(key, "[KEY]") if key else s


def shorten(s, n):
    if len(s) <= n:
        return s
    return f"{s[:n]}\n[TRUNCATED, {len(s) - n} more characters]"


def weight(x):
    return len(json.dumps(x, ensure_ascii=False))


def store(path, value):
    tmp = path.with_suffix(".part")
    with tmp.open("w", encoding="utf-8") as f:
        json.dump(value, f)
        f.flush()
        os.fsync(f.fileno())
    tmp.replace(path)


def load_turns(folder):
    turns = []
    for path in sorted(folder.glob("turn-*.json")):
        turn = json.loads(path.read_text(encoding="utf-8"))
        # A crash can only leave calls open at the very end of a turn.
        done = {m.get("tool_call_id") for m in turn}
        missing = [c["id"] for m in turn for c in m.get("tool_calls", []) if c["id"] not in done]
        turns.append(turn + [{"role": "tool", "tool_call_id": i, "content": LOST} for i in missing])
    return turns


def squeeze(turn, budget):
    """Get a single turn under budget if we can. Returns (messages, names of dropped calls)."""
    limit, dropped = MAX_RESULT, []
    while True:
        out = [
            dict(m, content=shorten(m["content"], limit)) if m["role"] == "tool" else m
            for m in turn
        ]
        steps = [i for i, m in enumerate(turn) if m["role"] == "assistant"]
        if weight(out) <= budget or not steps:
            return out, dropped
        if limit > 250:
            limit //= 2
            continue
        end = steps[1] if len(steps) > 1 else len(turn)
        dropped += [
            c["function"]["name"] + c["function"]["arguments"][:50]
            for c in turn[steps[0]].get("tool_calls", [])
        ]
        turn = turn[:1] + turn[end:]


def pack(turns, budget):
    messages, dropped = squeeze(turns[-1], budget)
    older = turns[:-1]
    while older and weight(older[-1]) + weight(messages) <= budget:
        messages = older.pop() + messages
    system = PROMPT
    if older:
        system += f"\nNOTE: {len(older)} older turn(s) omitted for length. Ask if you need them."
    if dropped:
        system += "\nNOTE: calls already made this turn, omitted for length: "
        system += shorten(", ".join(dropped), 1200)
    return [{"role": "system", "content": system}, *messages]


def wait_hint(response):
    raw = response.headers.get("Retry-After")
    if not raw:
        return 0
    try:
        return float(raw)
    except ValueError:
        parsed = email.utils.parsedate_tz(raw)
        return email.utils.mktime_tz(parsed) - time.time() if parsed else 0


async def call_model(http, key, payload):
    """Returns (message, finish_reason). Retries whatever is worth retrying."""
    problem, delay = "", 0
    for attempt in range(4):
        if attempt:
            await asyncio.sleep(max(delay, 2**attempt))
        delay = 0
        try:
            r = await bounded(http.post("chat/completions", json=payload), 240)
        except (httpx.HTTPError, TimeoutError) as e:
            problem = f"network error ({type(e).__name__})"
            continue
        status = r.status_code
        problem = f"HTTP {status} {sanitize(r.text, key)[:300]}"
        if status == 413 or (
            status == 400
            and re.search(r"context.(length|window|size)|too long|too many tokens", r.text, re.I)
        ):
            raise ContextFull()
        if status == 400:
            raise BadInput("request rejected: " + problem)
        if status in (408, 409, 429) or status >= 500:
            delay = wait_hint(r)
            if delay > 180 or "insufficient_quota" in r.text:
                break
            continue
        if status != 200:
            raise TurnFailed("request rejected: " + problem)
        try:
            choice = json.loads(sanitize(json.dumps(r.json(), ensure_ascii=False), key))["choices"][
                0
            ]
            message, finish = choice.get("message") or {}, choice.get("finish_reason")
        except (ValueError, LookupError, TypeError):
            continue
        if finish == "content_filter":
            raise BadInput("blocked by the provider's content filter")
        message["content"] = message.get("content") or message.get("refusal")
        if finish != "error" and (message.get("tool_calls") or (message["content"] or "").strip()):
            return message, finish
        problem = "empty reply"
    raise TurnFailed("model call failed: " + problem)


def parse_args(raw):
    if isinstance(raw, dict):
        return raw
    try:
        args = json.loads(raw or "{}")
    except (ValueError, TypeError):
        return None
    return args if isinstance(args, dict) else None


async def call_tool(tools, name, args):
    if name not in tools:
        return f"ERROR: unknown tool '{name}'"
    if args is None:
        return "ERROR: invalid arguments (expected a JSON object). The tool was not called."
    try:
        result = await bounded(tools[name].run(args), TOOL_TIMEOUT)
    except TimeoutError:
        return "ERROR: timed out. The call may have run; outcome unknown. Check first."
    except Exception as e:
        return f"ERROR: {type(e).__name__}: {e} (the call may have had an effect)"
    return str(result) or "(nothing returned)"


class Agent:
    def __init__(self, http, key, model, tools, workspace):
        self.http = http
        self.key = key
        self.model = model
        self.tools = tools
        self.workspace = workspace
        self.budget = 400_000

    async def reply(self, session: str, text: str) -> str:
        slug = re.sub(r"[^a-z0-9]+", "-", session.lower())[:24]
        digest = hashlib.sha256(session.encode("utf-8", "surrogatepass")).hexdigest()[:32]
        folder = self.workspace / "chats" / ("s-" + slug + "-" + digest)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "LOCK").open("a") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.3)
            turns = load_turns(folder)
            path = folder / f"turn-{len(turns):08d}.json"
            turn = [{"role": "user", "content": sanitize(text, self.key) or "(empty)"}]
            store(path, turn)
            try:
                return await self.loop([*turns, turn], path)
            except BadInput:
                if len(turn) == 1:
                    path.unlink()
                raise

    async def ask(self, turns):
        refused = None
        while True:
            messages = pack(turns, self.budget)
            if messages != refused:
                payload = {"model": self.model, "messages": messages}
                if self.tools:
                    payload["tools"] = [t.definition for t in self.tools.values()]
                try:
                    return await call_model(self.http, self.key, payload)
                except ContextFull:
                    refused = messages
            if len(messages) == 2:
                raise BadInput("message too long for the model, please send less at a time")
            self.budget = min(self.budget, weight(messages)) * 3 // 4

    async def loop(self, turns, path):
        turn = turns[-1]
        for _ in range(MAX_LOOPS):
            message, finish = await self.ask(turns)
            entry = {"role": "assistant", "content": message["content"]}
            entry.update({k: message[k] for k in KEEP_FIELDS if message.get(k)})
            ids = {m.get("tool_call_id") for t in turns for m in t}
            pending = []
            for call in message.get("tool_calls") or []:
                call_id = call.get("id")
                if not call_id or call_id in ids:
                    call_id = "call_" + uuid.uuid4().hex[:20]
                ids.add(call_id)
                name = call["function"].get("name") or "unnamed"
                args = parse_args(call["function"].get("arguments"))
                echo = {
                    "name": re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64],
                    "arguments": sanitize(json.dumps(args or {}, ensure_ascii=False), self.key),
                }
                entry.setdefault("tool_calls", []).append(
                    dict(call, id=call_id, type="function", function=echo)
                )
                pending.append((call_id, name, args))
            turn.append(entry)
            store(path, turn)
            if not pending:
                if finish == "length":
                    return entry["content"] + "\n[TRUNCATED: hit the output limit]"
                return entry["content"]
            for call_id, name, args in pending:
                if finish == "length":
                    result = "ERROR: your reply was truncated, so the tool was not called."
                else:
                    result = await call_tool(self.tools, name, args)
                result = shorten(sanitize(result, self.key), MAX_RESULT - 50)
                turn.append({"role": "tool", "tool_call_id": call_id, "content": result})
                store(path, turn)
        raise TurnFailed(f"tool loop limit ({MAX_LOOPS}) reached")
