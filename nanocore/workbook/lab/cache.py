"""Prefix caching for the fake: `FakeProvider(script, count=PrefixCache().usage)`."""

import hashlib
import json
from dataclasses import dataclass, field

from nanocore.messages import CHARS_PER_TOKEN, AssistantMessage, estimate_tokens, to_dict
from nanocore.providers.base import LLMRequest, Usage
from nanocore.providers.fake import Reply


@dataclass
class PrefixCache:
    """Counts tokens as a provider that caches does. The tools come first, then each message.

    A block is cached if an earlier request was the same from its first character to the block's
    last. So one changed character costs everything after it. Nothing here expires.
    """

    block_tokens: int = 128
    min_tokens: int = 1024  # A shorter match counts for nothing.
    _seen: set[bytes] = field(default_factory=set, repr=False)

    @staticmethod
    def prompt(request: LLMRequest) -> str:
        """The request as the one text that a model reads."""
        parts = [*request.tools, *map(to_dict, request.messages)]
        return "".join(json.dumps(part, ensure_ascii=False) + "\n" for part in parts)

    def usage(self, request: LLMRequest, reply: Reply) -> Usage:
        """What this request costs. From now on, it is in the cache."""
        text, size = self.prompt(request), self.block_tokens * CHARS_PER_TOKEN
        so_far, cached = hashlib.sha256(request.model.encode()), 0
        for end in range(size, len(text) + 1, size):
            so_far.update(text[end - size : end].encode(errors="replace"))
            if so_far.digest() in self._seen:
                cached += self.block_tokens
            self._seen.add(so_far.digest())
        said = "".join(reply.deltas or [reply.text])
        written = estimate_tokens([AssistantMessage(said, (*reply.tool_calls,), reply.reasoning)])
        return Usage(
            len(text) // CHARS_PER_TOKEN, written, cached if cached >= self.min_tokens else 0
        )
