"""The paths of `nanocore.audit` in version 1.1."""
