"""One turn, from message to reply. Read `loop.py` first, then `runner.py`."""
