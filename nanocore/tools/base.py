"""What a tool is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nanocore.messages import Json, ToolCall, ToolMessage


class ToolError(Exception):
    """An expected failure. The model is given the message, so say how to do better."""


class Tool(ABC):
    """Something the model can ask the runtime to do.

    The model sees only `name`, `description` and `parameters` (a JSON Schema). Set
    `concurrency_safe` if the tool may run at the same time as other safe tools.
    """

    name: str
    description: str
    parameters: Mapping[str, Any] = {"type": "object", "properties": {}}
    concurrency_safe: bool = False

    @abstractmethod
    async def execute(self, *args: Any, **arguments: Any) -> str:
        """Do the work, given validated arguments by keyword. To fail, raise."""

    def definition(self) -> Json:
        function = {
            "name": self.name,
            "description": self.description,
            "parameters": dict(self.parameters),
        }
        return {"type": "function", "function": function}


def taking(*required: str, **properties: Json) -> Json:
    """The schema of a tool that takes these arguments and no others."""
    needs = {"required": list(required)} if required else {}
    return {"type": "object", "properties": properties, **needs, "additionalProperties": False}


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    content: str
    ok: bool

    @property
    def message(self) -> ToolMessage:
        return ToolMessage(self.content, self.call.id, self.call.name)
