"""The path of `nanocore.record` in version 1.1."""

from nanocore.record import *  # noqa: F403
