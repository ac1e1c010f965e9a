"""The course around the runtime: the lab, the exercise harness and grading."""
