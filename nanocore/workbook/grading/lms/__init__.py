"""What goes back to Canvas, Moodle and Gradescope."""
