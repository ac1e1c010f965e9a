"""The two ways to run an agent that is not ours: as a program, or on simulated time."""
