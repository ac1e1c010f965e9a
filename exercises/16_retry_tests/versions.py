"""The versions that your tests are run on. Reading the faults spoils the exercise."""

import asyncio
import re
from dataclasses import replace
from types import SimpleNamespace

from nanocore import ProviderError
from nanocore.providers.retry import chat_with_retry, is_transient


async def reference(provider, request, on_delta=None):
    return await chat_with_retry(provider, request, on_delta)


async def rewritten(provider, request, on_delta=None):
    """Keeps the contract, but logs nothing, estimates nothing and passes on copies."""
    kinds, waits = set(), [1, 2, 4]

    async def relay(delta):
        kinds.add(delta.kind)
        await on_delta(replace(delta))

    while True:
        try:
            return replace(await provider.chat(replace(request), relay if on_delta else None))
        except ProviderError as error:
            if "text" in kinds or not waits or not is_transient(error):
                raise altered(error) from None
            usual = waits.pop(0)
            await asyncio.sleep(min(error.retry_after or usual, 60))


def altered(error, **changes):
    fields = {"status": error.status, "code": error.code, "retry_after": error.retry_after}
    return ProviderError(str(error), **fields | changes)


def misreading(when, *, raises=-1, **changes):
    """A version that takes some failures for what they are not. It still raises a true one."""

    async def version(provider, request, on_delta=None):
        errors = []

        async def chat(request, on_delta):
            try:
                return await provider.chat(request, on_delta)
            except ProviderError as error:
                errors.append(error)
                raise altered(error, **changes if when(error) else {}) from None

        try:
            return await reference(SimpleNamespace(chat=chat), request, on_delta)
        except ProviderError:
            if errors:
                raise errors[raises] from None
            raise

    return version


def giving_up_on(when):
    return misreading(lambda error: when(error.status), status=400)


never_retries = giving_up_on(lambda status: True)
retries_any_status = misreading(
    lambda error: not is_transient(altered(error, code=None)), status=503
)
reads_the_message = misreading(lambda error: re.search(r"40[89]|429|5\d\d", str(error)), status=503)
ignores_the_code = misreading(lambda error: True, code=None)
raises_the_first_error = misreading(lambda error: False, raises=0)
never_backs_off = misreading(lambda error: not error.retry_after, retry_after=1)
ignores_retry_after = misreading(lambda error: True, retry_after=None)


async def retries_twice_over(provider, request, on_delta=None):
    async def chat(request, on_delta):
        return await reference(provider, request, on_delta)

    return await reference(SimpleNamespace(chat=chat), request, on_delta)


async def waits_before_giving_up(provider, request, on_delta=None):
    attempts = []

    async def chat(request, on_delta):
        attempts.append(request)
        return await provider.chat(request, on_delta)

    try:
        return await reference(SimpleNamespace(chat=chat), request, on_delta)
    except ProviderError:
        await asyncio.sleep(8 if len(attempts) == 4 else 0)
        raise


async def waits_without_limit(provider, request, on_delta=None):
    owed = 0

    async def chat(request, on_delta):
        nonlocal owed
        await asyncio.sleep(owed)
        try:
            return await provider.chat(request, on_delta)
        except ProviderError as error:
            owed = max((error.retry_after or 0) - 60, 0)
            raise

    return await reference(SimpleNamespace(chat=chat), request, on_delta)


def mistaking_deltas_for(kind):
    """A version that decides as if every delta were of one kind, and passes on the true ones."""

    async def version(provider, request, on_delta=None):
        async def ignore(delta):
            pass

        async def chat(request, tell_retries):
            async def tell_both(delta):
                await tell_retries(replace(delta, kind=kind))
                await on_delta(delta)

            return await provider.chat(request, tell_both if on_delta else None)

        return await reference(SimpleNamespace(chat=chat), request, ignore)

    return version


async def outlives_its_caller(provider, request, on_delta=None):
    return await asyncio.shield(reference(provider, request, on_delta))
