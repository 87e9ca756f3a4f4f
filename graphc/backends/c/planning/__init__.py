"""The planner's passes that only the C runtime can use."""
