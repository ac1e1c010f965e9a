"""The commands that run our own agent, and show what a run has left behind."""
