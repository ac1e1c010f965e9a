"""The command line. Commands import their work when called, so that each starts quickly."""
