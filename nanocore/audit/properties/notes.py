"""How a driver's notes begin, where a property or a report reads them."""

STDERR = "stderr: "
STOPPED = "stopped, as "  # The driver gave up on a turn.
UNREAD = "not read: "  # Evidence that is missing from the record.
NOT_SERVED = "asked for what is not served: "
