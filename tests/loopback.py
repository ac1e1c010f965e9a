"""Keeps a process, and those that it forks, from reaching any other machine."""

import ipaddress
import socket

import pytest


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


def keep_local(set_attribute=setattr):
    def guard(connect):
        def guarded(self, address):
            if self.family in (socket.AF_INET, socket.AF_INET6):
                require_local(address[0])
            return connect(self, address)

        return guarded

    def getaddrinfo(host, *args, real=socket.getaddrinfo, **kwargs):
        require_local(host)
        return real(host, *args, **kwargs)

    set_attribute(socket.socket, "connect", guard(socket.socket.connect))
    set_attribute(socket.socket, "connect_ex", guard(socket.socket.connect_ex))
    set_attribute(socket, "getaddrinfo", getaddrinfo)
