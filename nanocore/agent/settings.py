"""The public path of `Settings`. It lives below the agent, because a scenario has them too."""

from nanocore.settings import Settings

__all__ = ["Settings"]
