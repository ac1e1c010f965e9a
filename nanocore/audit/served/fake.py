"""The fake behind a server, for `nanocore serve` and for tests."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nanocore.audit.served.replay import Replay
from nanocore.audit.served.server import ModelApp, listening
from nanocore.audit.staging.model import WatchedModel, no_reply_to
from nanocore.audit.staging.points import Points
from nanocore.audit.staging.scenario import Scenario, ScenarioError
from nanocore.audit.staging.scenario_file import load_scenario
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply, Script
from nanocore.providers.rules import answer_by_rules
from nanocore.record import Record, Recorder
from nanocore.record.file import is_record, load

Source = Script | Scenario | Path | None


@dataclass(frozen=True)
class Served:
    url: str  # What Anthropic's SDK takes as its base URL.
    _recorder: Recorder

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"

    @property
    def record(self) -> Record:
        """Each request so far, and its response or failure."""
        return self._recorder.record


def fake_app(source: Source, recorder: Recorder) -> ModelApp:
    """With no source, the fake that follows a few rules answers."""
    if isinstance(source, Path) and source.is_file() and is_record(source):
        return ModelApp(Replay(load(source), recorder))
    source = _load(source) if isinstance(source, Path) else source
    script = source.model if isinstance(source, Scenario) else source
    script = [script] if isinstance(script, str | Reply) else script
    script = answer_by_rules if script is None else script
    answer = script if callable(script) else _one_by_one(script)
    return ModelApp(WatchedModel(answer, recorder, Points()))


@contextmanager
def serving(source: Source = None) -> Iterator[Served]:
    """Serve from a thread of its own, so that the code in the block may be plain or async."""
    recorder = Recorder(time.perf_counter, Record(time="real"))
    app, address, over = fake_app(source, recorder), Future[str](), Future[None]()

    async def serve() -> None:
        try:
            async with listening(app) as url:
                address.set_result(url)
                await asyncio.wrap_future(over)
        except Exception as failure:
            address.set_exception(failure)

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    try:
        yield Served(address.result(), recorder)
    finally:
        over.set_result(None)
        thread.join()


def _one_by_one(script: Iterable[Reply | str]) -> Callable[[LLMRequest], Reply | str]:
    """Each valid request gets the next reply, whatever its number in the record."""
    replies, numbers = iter(script), count(1)
    return lambda _: next(replies, no_reply_to(next(numbers)))


def _load(path: Path) -> Scenario:
    try:
        scenario = load_scenario(path, needs_steps=False)
    except ScenarioError as mistake:
        raise ScenarioError(f"{path}: {mistake}") from None
    if not scenario.model:
        raise ScenarioError(f"{path}: model: there is no reply to serve")
    return scenario
