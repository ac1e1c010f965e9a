"""Turns a `Job` into a `Result`, in a process of its own and within limits."""
