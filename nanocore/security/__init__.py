"""Boundaries: which paths a tool may touch, and which text must not get out."""
