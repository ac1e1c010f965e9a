from nanocore.audit.served.fake import serving

__all__ = ["serving"]
