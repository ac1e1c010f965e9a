"""The WebSocket boundary: the only place that knows of envelopes, sequence numbers and replay.

Read `frames`, `chat`, `hub`, `channel` and `websocket`, in that order. Only the last has sockets.
"""
