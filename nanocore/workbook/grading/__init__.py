"""Grading a class: find the submissions, mark each in confinement, and write the results."""
