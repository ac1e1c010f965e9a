"""Commands are messages that the runtime answers itself, without the model."""

from dataclasses import dataclass
from typing import Protocol

from nanocore.agent.goals import active_goal
from nanocore.session.manager import SessionManager
from nanocore.session.session import Session

COMMANDS = {
    "/help": "list the commands",
    "/new": "archive this conversation and start an empty one",
    "/status": "show the model, the history and the last turn's tokens",
    "/model": "show the model; /model NAME switches it for every session",
    "/stop": "stop the turn that is running",
}


class Runtime(Protocol):
    """What a command may touch."""

    model: str
    sessions: SessionManager

    async def switch_model(self, model: str) -> None: ...


@dataclass(frozen=True)
class Command:
    name: str
    argument: str = ""

    @property
    def urgent(self) -> bool:
        """These are about a running turn, so on the bus they never queue behind one."""
        return self.name in ("/stop", "/status")


def parse_command(text: str) -> Command | None:
    """Return the command in a message. Anything else, slash or no slash, is for the model."""
    name, _, argument = text.strip().partition(" ")
    if name.lower() in COMMANDS and (not argument or name.lower() == "/model"):
        return Command(name.lower(), argument.strip())
    return None


async def run_command(command: Command, agent: Runtime, session: Session) -> str:
    """Carry a command out and return its answer. For `/new`, hold the session's lock."""
    match command:
        case Command("/new"):
            agent.sessions.archive(session)
            return "Started a new conversation. The old one is in sessions/archive."
        case Command("/status"):
            return _status(agent.model, session)
        case Command("/model", ""):
            return f"The model is {agent.model}."
        case Command("/model", model):
            await agent.switch_model(model)
            return f"The model is now {model}."
        case Command("/stop"):
            return "There is no running turn to stop."
    return "\n".join(f"{name}: {purpose}" for name, purpose in COMMANDS.items())


def _status(model: str, session: Session) -> str:
    lines = [
        f"Model: {model}",
        f"History: {len(session.history)} messages, about {session.history_tokens} tokens",
    ]
    if usage := session.last_usage:
        lines.append(
            f"Last turn: {usage.total_tokens} tokens ({usage.provider_tokens} reported, "
            f"{usage.estimated_tokens} estimated, {usage.cached_tokens} cached)"
        )
    if goal := active_goal(session):
        lines.append(f"Goal: {goal}")
    return "\n".join(lines)
