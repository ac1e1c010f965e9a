"""Exercise 05: two ways in. README.md has the task."""

from nanocore import AgentLoop
from nanocore.bus.events import InboundMessage, OutboundMessage
from nanocore.bus.queue import MessageBus
from nanocore.bus.runtime_events import RuntimeEvent, TurnRunStatusChanged

# Predict


def predict_events(way: str, text: str, fails_in: str | None) -> list[str]:
    """The runtime events that follow the message, in order."""
    raise NotImplementedError


def predict_ending(way: str, text: str, fails_in: str | None) -> str:
    """What the sender gets: "answer", "apology" or "exception"."""
    raise NotImplementedError


def predict_stored(way: str, text: str, fails_in: str | None) -> list[str]:
    """The role of each message that is added to the session file."""
    raise NotImplementedError


# Observe


def watch(agent: AgentLoop, session_key: str) -> list[str]:
    """A list that grows with each runtime event of one session."""
    raise NotImplementedError


async def ask(bus: MessageBus, channel: str, chat_id: str, text: str) -> str:
    """Send a message over the bus, and return the text of its reply."""
    raise NotImplementedError
