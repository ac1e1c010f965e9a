"""What runs beside the answer in a case: loading it, comparing, guarding and timing it."""
