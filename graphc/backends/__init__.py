"""What turns a rewritten graph into something that runs."""
