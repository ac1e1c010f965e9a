"""The pytest plugin. Every run of pytest loads it, so it imports nothing until it is used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from nanocore.audit.served.fake import Served, Source


@pytest.fixture
def serve_model(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., "Served"]]:
    """Call it with replies, a function, a scenario or its path. SDKs then find it by themselves."""
    from nanocore.errors import require_extra

    require_extra("serve", "serve_model", "starlette", "uvicorn")
    from nanocore.audit.environment import pointing_at
    from nanocore.audit.served.fake import serving

    def start(source: "Source" = None) -> "Served":
        served = servers.enter_context(serving(source))
        for name, value in pointing_at(served.url, "sk-made-up-by-nanocore").items():
            monkeypatch.setenv(name, value)
        return served

    with ExitStack() as servers:
        yield start
