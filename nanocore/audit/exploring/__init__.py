"""Random testing: generate conversations with faults in them, and shrink those that fail."""
