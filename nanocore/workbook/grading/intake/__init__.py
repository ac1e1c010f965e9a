"""Whose files are whose, and which of them answers which exercise. Nothing is run here."""
