"""The user's command, and the config file that it may ask for."""

import re
import shutil
from collections.abc import Mapping, Sequence

from nanocore.errors import NanocoreError
from nanocore.messages import Json

PLACEHOLDERS = ("message", "session", "workspace", "base_url", "mcp_url", "config", "port")
QUOTED_CHARS = 1500
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(PLACEHOLDERS)})\}}")


class AuditError(NanocoreError):
    """The program cannot be audited, so there are no verdicts."""

    def __init__(self, problem: str, printed: str = "") -> None:
        last = "\n".join(printed[-QUOTED_CHARS:].split("\n")[-12:])
        super().__init__(f"{problem}\nThe last that it printed:\n{last}" if last else problem)


class Command:
    def __init__(self, words: Sequence[object], is_service: bool = False) -> None:
        self.words = [*map(str, words)]
        if is_service and (not self.words or self.has("message") or self.has("session")):
            raise AuditError("--service takes a command with no {message} and no {session}.")
        if not self.words:
            raise AuditError("Name the program after --, as in: -- python agent.py {message}")
        if not shutil.which(self.words[0]):
            advice = " Give it as separate words, unquoted." * (" " in self.words[0])
            raise AuditError(f"{self.words[0]}: there is no such program to run.{advice}")
        if not (is_service or self.has("message")):
            raise AuditError("The command has no {message}, so it would never hear the question.")
        for word in self.words:
            if re.fullmatch(r"\{\w+\}", word) and not _PLACEHOLDER.fullmatch(word):
                known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
                raise AuditError(f"{word} is no placeholder. There are: {known}.")

    def has(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.words)

    def filled(self, values: Mapping[str, str]) -> list[str]:
        program, *rest = (_PLACEHOLDER.sub(lambda at: values[at[1]], word) for word in self.words)
        return [shutil.which(program) or program, *rest]  # Windows finds npx.cmd only so.


def config(values: Mapping[str, str], key: str) -> Json:
    """Names the model and the tools, in nanobot's shape."""
    defaults = {"provider": "custom", "model": "fake", "workspace": values["workspace"]}
    return {
        "agents": {"defaults": defaults},
        "providers": {"custom": {"apiBase": values["base_url"], "apiKey": key}},
        "tools": {
            "mcpServers": {"audit": {"type": "streamableHttp", "url": values["mcp_url"]}},
            "ssrfWhitelist": ["127.0.0.1/32"],
        },
    }
