"""The learner's loop: progress, reports, hints, watching and handing in."""
