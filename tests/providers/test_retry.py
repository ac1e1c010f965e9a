"""Which failures are tried again, and after how long. Time is simulated."""

import asyncio
from contextlib import suppress

import pytest

from nanocore import log
from nanocore.messages import UserMessage
from nanocore.providers.base import LLMRequest, ProviderError
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.providers.retry import chat_with_retry, is_transient
from nanocore.workbook.lab import simulate

BUSY = Reply(error="busy", status=503)


def ask(script):
    """Return the answer, the seconds it took, and the events that were logged."""

    async def on_delta(delta):
        pass

    async def main():
        answer, request = None, LLMRequest("m", (UserMessage("Hi."),))
        with log.with_logger(view := log.ViewLogger()), suppress(ProviderError):
            answer = (await chat_with_retry(FakeProvider(script), request, on_delta)).content
        events = [entry.event.rpartition(".")[2] for entry in view.entries]
        return answer, asyncio.get_running_loop().time(), events

    return simulate(main())


def test_the_status_and_the_code_decide():
    statuses = [None, 400, 401, 404, 408, 409, 422, 429, 500, 529]
    retried = [status for status in statuses if is_transient(ProviderError("timeout", status))]
    assert retried == [None, 408, 409, 429, 500, 529]
    assert not is_transient(ProviderError("pay", 429, code="insufficient_quota"))


def test_every_attempt_is_logged():
    assert ask([BUSY, "Hi."]) == ("Hi.", 1, ["failed", "retried", "replied", "usage"])


def test_the_waits_double_and_the_fourth_failure_is_the_last():
    assert ask([BUSY] * 3 + ["Hi."])[:2] == ("Hi.", 7)
    assert ask([BUSY] * 4 + ["Hi."])[:2] == (None, 7)


@pytest.mark.parametrize(("asked", "waited"), [(20, 20), (3600, 60)])
def test_the_server_may_name_the_wait_up_to_a_minute(asked, waited):
    assert ask([Reply(error="later", status=429, retry_after=asked), "Hi."])[1] == waited


def test_there_is_no_retry_once_text_has_been_shown():
    assert ask([Reply("It is", error="broke"), "Hi."])[0] is None
    assert ask([Reply(reasoning="Hm.", error="broke"), "Hi."])[0] == "Hi."


def test_a_bug_in_the_provider_is_a_failure_that_is_not_retried():
    assert ask(lambda request: 1 / 0) == (None, 0, ["failed"])
