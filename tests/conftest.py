"""What holds for every test: no network, no leftover secret, and the same examples each run."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor

import pytest
from hypothesis import HealthCheck, settings

from nanocore.security import secrets
from tests.loopback import keep_local
from tests.small_process import prepare

# A shell's background job ignores Ctrl-C, and so would every process that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def loopback_only():
    """Covers this process. A test that starts another one must keep it local itself."""
    with pytest.MonkeyPatch.context() as patch:
        keep_local(patch.setattr)
        yield


@pytest.fixture(scope="session")
def in_a_small_process():
    """Calls a function in a new Python. For one that forks often: this one has imported so much
    that each fork of it costs a third more.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare) as pool:
        yield lambda *call, **options: pool.submit(*call, **options).result()


@pytest.fixture(autouse=True)
def forget_secrets():
    before = list(secrets._secrets)
    yield
    secrets._secrets[:] = before
