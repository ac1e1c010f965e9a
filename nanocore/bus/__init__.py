"""How the outside talks to the runtime: messages in, messages out, and runtime events."""
