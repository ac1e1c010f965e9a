"""A Chat Completions server in miniature, for tests of the real client."""

import json

import httpx

from nanocore.messages import UserMessage
from nanocore.providers.base import LLMRequest
from nanocore.providers.openai_compatible import OpenAICompatibleProvider

BASE = "http://127.0.0.1:1/v1"
URL = f"{BASE}/chat/completions"
KEY = "sk-wire-0123456789abcdef"
QUESTION = LLMRequest("m", (UserMessage("Hello"),))


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def events(*chunks, done=True):
    lines = [json.dumps(chunk) for chunk in chunks] + ["[DONE]"] * done
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def completion(finish="stop", usage=None, **message):
    body = {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}
    return httpx.Response(200, text=json.dumps(body), headers={"Content-Type": "application/json"})


def stream(*pieces):
    """A response that arrives in these pieces. An exception among them breaks the connection."""

    async def body():
        for piece in pieces:
            if isinstance(piece, Exception):
                raise piece
            yield piece

    return httpx.Response(200, content=body(), headers={"Content-Type": "text/event-stream"})


def client(response, **options):
    transport = httpx.MockTransport(lambda request: response)
    return OpenAICompatibleProvider(BASE, KEY, transport=transport, **options)


async def streamed(provider, request=QUESTION):
    """Return the response and the deltas that came before it."""
    deltas = []

    async def on_delta(delta):
        deltas.append(delta)

    return await provider.chat(request, on_delta), deltas
