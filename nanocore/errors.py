"""The base of every error that is worded for the person at the keyboard."""


class NanocoreError(Exception):
    """Something the user can put right. The command line prints the message and nothing else."""
