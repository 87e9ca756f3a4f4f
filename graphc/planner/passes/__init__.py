"""The planner's passes. `planner.pipeline` lists them in their order."""
