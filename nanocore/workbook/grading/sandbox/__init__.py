"""Runs one answer against its checks, in a process that is shut in."""
