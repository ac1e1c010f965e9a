"""A small agent runtime. Start reading at `nanocore.agent.loop`."""

from importlib import import_module

TYPE_CHECKING = False  # As `typing` has it, which would take longer to import than all else here.
if TYPE_CHECKING:
    from nanocore.agent.hook import AgentHook, HookContext
    from nanocore.agent.loop import AgentLoop
    from nanocore.agent.turn import TurnContext, TurnProbe
    from nanocore.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
    from nanocore.providers.base import LLMRequest, LLMResponse, ProviderError, Usage
    from nanocore.providers.fake import FakeProvider, Reply
    from nanocore.tools.base import Tool, ToolError

__all__ = [  # noqa: RUF022 (by subject)
    "AgentLoop", "AgentHook", "HookContext", "TurnProbe", "TurnContext",
    "Tool", "ToolError",
    "FakeProvider", "Reply", "LLMRequest", "LLMResponse", "ProviderError", "Usage",
    "Message", "UserMessage", "AssistantMessage", "ToolMessage", "ToolCall",
]  # fmt: skip

_HOMES = ("messages", "tools.base", "providers.base", "providers.fake", "agent.hook", "agent.loop")


def __getattr__(name: str) -> object:
    """Import a name on first use, and no more than it needs, so that start-up pays nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'nanocore' has no attribute {name!r}")
    modules = (import_module(f"nanocore.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
