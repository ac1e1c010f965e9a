"""Stores a digest in place of the request, and each outcome as a script for the fake provider."""

import hashlib
import json
from dataclasses import astuple, replace

from nanocore import FakeProvider, ProviderError, Reply, ToolCall, Usage
from nanocore.providers.base import Delta
from nanocore.security.secrets import redact


def digest(request):
    return hashlib.sha256(repr(request).encode()).hexdigest()


class Recorder:
    def __init__(self, provider, tape):
        self.provider, self.tape = provider, tape

    async def chat(self, request, on_delta=None):
        line = {"for": digest(request), "pieces": [], "calls": [], "usage": [], "reply": {}}

        async def tap(delta):
            await on_delta(delta)
            line["pieces"].append(astuple(delta))

        try:
            got = await self.provider.chat(request, on_delta and tap)
            line["calls"], line["usage"] = [astuple(c) for c in got.tool_calls], astuple(got.usage)
            line["reply"].update(text=got.content, reasoning=got.reasoning_content)
            line["reply"].update(finish_reason=got.finish_reason)
            return got
        except ProviderError as error:
            line["reply"].update(vars(error), error=str(error))
            raise
        finally:
            before = self.tape.read_bytes() if self.tape.exists() else b""
            text = redact(json.dumps(line, ensure_ascii=False))
            self.tape.write_bytes(before + text.encode() + b"\n")


class Replayer:
    def __init__(self, tape):
        self.tape, self.used = tape, set()

    async def chat(self, request, on_delta=None):
        for number, line in enumerate(map(json.loads, self.tape.read_bytes().splitlines())):
            if number not in self.used and line["for"] == digest(request):
                self.used.add(number)
                for piece in line["pieces"] if on_delta else ():
                    await on_delta(Delta(*piece))
                calls = [ToolCall(*call) for call in line["calls"]]
                reply = replace(
                    Reply(**line["reply"]), tool_calls=calls, usage=Usage(*line["usage"])
                )
                return await FakeProvider([reply]).chat(request)
        raise ProviderError("Record it again.", 400, code="not_recorded")
