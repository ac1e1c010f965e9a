"""The model and the tools, over HTTP on loopback. This needs the extra `serve`."""
