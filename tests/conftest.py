"""What holds for every test: no network, no leftover secret, and the same examples each run."""

import ipaddress
import socket

import pytest
from hypothesis import HealthCheck, settings

from nanocore.security import secrets

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


def is_local(host):
    if host in (None, "", "localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def require_local(host):
    host = host.decode() if isinstance(host, bytes) else host
    if not is_local(host):
        # pytest's failure is no Exception, so code that retries cannot swallow it.
        pytest.fail(f"A test tried to reach {host}. Tests stay on loopback.")


@pytest.fixture(autouse=True)
def loopback_only():
    """Covers this process. A test that starts another one must keep it local itself."""

    def guard(connect):
        def guarded(self, address):
            if self.family in (socket.AF_INET, socket.AF_INET6):
                require_local(address[0])
            return connect(self, address)

        return guarded

    def getaddrinfo(host, *args, real=socket.getaddrinfo, **kwargs):
        require_local(host)
        return real(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", guard(socket.socket.connect))
        patch.setattr(socket.socket, "connect_ex", guard(socket.socket.connect_ex))
        patch.setattr(socket, "getaddrinfo", getaddrinfo)
        yield


@pytest.fixture(autouse=True)
def forget_secrets():
    before = list(secrets._secrets)
    yield
    secrets._secrets[:] = before
