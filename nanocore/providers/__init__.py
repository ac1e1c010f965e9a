"""Everything that answers a request for the model: the interface, fakes and a real client."""
