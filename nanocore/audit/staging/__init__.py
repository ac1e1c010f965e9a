"""Scenarios, and what any driver needs to run one: a model, tools, a clock and the steps."""
