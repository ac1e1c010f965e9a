"""Audits a program in any language, by starting it once for each message."""
