"""What a run leaves in its folder, for the instructor and for each student."""
