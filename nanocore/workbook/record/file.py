from nanocore.record.file import load, save

__all__ = ["load", "save"]
