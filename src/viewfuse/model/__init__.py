"""A fitted model, and the machinery that runs it on any rows."""
