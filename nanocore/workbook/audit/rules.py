from nanocore.audit.rules import RULES

__all__ = ["RULES"]
