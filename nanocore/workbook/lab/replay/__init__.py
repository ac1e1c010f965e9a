"""From the record of a run to a scenario that plays it again, with no key and no side effect."""
