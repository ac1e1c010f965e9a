"""Lets a program's own tools stand in for a case's, so that every case can use them."""

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nanocore.audit.formats.shapes import instance
from nanocore.audit.properties.calls import schemas
from nanocore.audit.properties.tools import READS
from nanocore.audit.staging.scenario import ScriptedTool
from nanocore.messages import Json, ToolCall
from nanocore.providers.wire import pick


@dataclass
class OwnTools:
    names: Sequence[str]  # The user named them. No other is ever called.
    reporting: set[str]  # Those that have been seen to report a run.
    made: dict[str, tuple[ToolCall, ToolCall]] = field(default_factory=dict)  # Ours, and theirs.

    def among(self, offered: Sequence[Json]) -> dict[str, Json]:
        return {name: schema for name, schema in schemas(offered).items() if name in self.names}

    def stand_in(
        self, call: ToolCall, tool: ScriptedTool, word: str, offered: Sequence[Json]
    ) -> ToolCall:
        """A call of a named tool, with `word` for each text that its schema asks for."""
        if not (choices := self.among(offered)):
            return call
        if (key := call.name + call.arguments_text) not in self.made:
            name = self._choose(tool, word, [*choices])
            self.made[key] = call, self._filled(call, name, choices[name], word)
        return replace(self.made[key][1], id=call.id)

    def _choose(self, tool: ScriptedTool, word: str, names: list[str]) -> str:
        """The best is one that can be counted, and that reads or acts as the case's tool does."""

        def merit(name: str) -> tuple[int, ...]:
            is_alike = bool(READS.search(name)) == tool.concurrency_safe
            chance = zlib.crc32(ascii(word + name).encode())
            return name == tool.name, name in self.reporting, is_alike, chance

        return max(names, key=merit)

    def _filled(self, call: ToolCall, name: str, schema: Json, word: str) -> ToolCall:
        # Two digits, so that a cut can fall inside it, and small, so that a limit lets it pass.
        number = 11 + len(self.made) % 39
        every = json.loads(instance(schema | {"type": "object"}, word, number))
        every = every if isinstance(every, dict) else {}
        needed = pick(schema, "required", list) or every
        arguments: Json = {n: value for n, value in every.items() if n in needed}
        if isinstance(call.arguments, dict):
            given = call.arguments if name == call.name else {}  # As a user's own rule has them.
            return ToolCall(call.id, name, arguments | {n: given[n] for n in given if n in every})
        text = json.dumps(arguments)  # The case's call is broken or cut, so this one must be.
        is_cut = not call.arguments.endswith(",")
        return ToolCall(
            call.id, name, re.sub(r"\w?\W{1,3}$", "", text) if is_cut else text[:-1] + ","
        )
