"""The commands of the course: for learners, and for those who write or hand it out."""
