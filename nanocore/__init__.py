"""A small agent runtime. Start reading at `nanocore.agent.loop`."""
