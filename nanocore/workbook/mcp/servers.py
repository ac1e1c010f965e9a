"""The servers that a config names under `tools.mcpServers`."""

import os
import re

from pydantic import Field, ValidationError

from nanocore.config import Config, ConfigError, Section, expand, first_fault
from nanocore.security.secrets import keep_secret

SECRET_NAME = re.compile(
    "key|token|secret|passw|authorization|credential|cookie|_(pass|pwd|pat)$", re.IGNORECASE
)


class McpServer(Section):
    """A program to start and talk to over its stdin and stdout, or the URL of one that runs."""

    type: str | None = None
    command: str = ""
    args: list[str] = Field(default=[])
    env: dict[str, str] = Field(default={}, repr=False)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = Field(default={}, repr=False)
    tool_timeout: float = Field(default=30, gt=0)
    enabled_tools: list[str] = Field(default=["*"])


def servers_in(config: Config) -> dict[str, McpServer]:
    """Read each entry, or raise ConfigError."""
    entries = config.mcp_servers.items()
    return {name: _read(entry, f"tools.mcpServers.{name}") for name, entry in entries}


def _read(entry: object, place: str) -> McpServer:
    try:
        server = McpServer.model_validate(entry)
    except ValidationError as error:
        raise ConfigError(first_fault(error, place)) from None
    for name in filter(SECRET_NAME.search, re.findall(r"\$\{(\w+)\}", str(entry))):
        keep_secret(os.environ.get(name, ""))  # Wherever it goes: into args or the url too.
    server.command, server.url = expand(server.command, place), expand(server.url, place)
    server.args = [expand(word, place) if "${" in word else word for word in server.args]
    server.cwd = expand(server.cwd or "", place) or None
    for values in (server.env, server.headers):
        for name, value in values.items():
            values[name] = expand(value, f"{place}.{name}")
            if SECRET_NAME.search(name):
                keep_secret(values[name].rpartition(" ")[2])  # Without "Bearer".
    for name, value in server.headers.items():
        if not re.fullmatch(r"[ -~]*", value):
            raise ConfigError(f"{place}.headers.{name}: a header is one line of ASCII")
    return server
