"""Many sessions at once through the real gateway."""

import asyncio
import json
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from websockets.asyncio.client import connect

from tests.bench.measuring import NANOCORE, Row, megabytes

SESSIONS, TURNS = 200, 5
TOKEN = "benchmark-token"


def measure(scratch: Path) -> Iterator[Row]:
    options = ["--port", "0", "--token", TOKEN, "--workspace", str(scratch), "--no-logs"]
    server = subprocess.Popen(
        [NANOCORE, "gateway", *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        port = re.search(r":(\d+)/", server.stdout.readline())[1]
        started = time.perf_counter()
        counts = asyncio.run(_all_chats(f"ws://127.0.0.1:{port}/ws?token={TOKEN}"))
        elapsed, peak = time.perf_counter() - started, megabytes(server.pid, "VmHWM", "status")
    finally:
        server.terminate()
        server.communicate()
    frames, wrong = map(sum, zip(*counts, strict=True))
    yield Row(
        f"{SESSIONS} sessions at once through the gateway",
        f"{frames:,} frames in {elapsed:.1f} s",
        result=f"{wrong} lost or misrouted; {peak:.0f} MB",
        target="none; under 150 MB",
        met=wrong == 0 and 0 < peak < 150,
    )


async def _all_chats(url: str) -> list[tuple[int, int]]:
    everyone = asyncio.Barrier(SESSIONS)
    async with asyncio.timeout(120):
        return await asyncio.gather(*(_chat(url, f"c{n}", everyone) for n in range(SESSIONS)))


async def _chat(url: str, chat: str, everyone: asyncio.Barrier) -> tuple[int, int]:
    """Hold a conversation. Return how many envelopes came, and how many things were wrong."""
    seen = wrong = 0
    async with connect(url, proxy=None) as socket:
        await socket.send(json.dumps({"type": "attach", "chat": chat}))
        while json.loads(await socket.recv())["type"] != "attached":
            pass
        await everyone.wait()
        for turn in range(TURNS):
            marker, frames = " ".join(f"{chat}-{turn}-{word}" for word in range(20)), []
            await socket.send(
                json.dumps({"type": "message", "content": f"Reply with {marker} only"})
            )
            while not frames or frames[-1].get("status") != "idle":
                frames.append(json.loads(await socket.recv()))
                seen += 1
                wrong += (frames[-1].get("chat"), frames[-1].get("seq")) != (chat, seen)
            for kind in ("delta", "reply"):
                wrong += "".join(f["content"] for f in frames if f["type"] == kind) != marker
    return seen, wrong
