"""Views of a record. Each draws itself in a notebook, and `print` shows it in a terminal."""
