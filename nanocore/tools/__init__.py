"""What the model can ask for: the interface, the registry and a few real tools."""
