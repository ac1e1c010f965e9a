"""Any agent in the lab: rules to judge it by, and a served model and tools to run it on."""
