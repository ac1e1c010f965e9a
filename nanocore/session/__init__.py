"""What survives a restart: session files, checkpoints, and the window onto them."""
