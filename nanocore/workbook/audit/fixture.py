# An editable install of 1.1 has pytest load this path, until it is installed again.
from nanocore.audit.fixture import serve_model

__all__ = ["serve_model"]
