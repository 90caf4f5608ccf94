"""MVCGE: a consensus graph by kernel self-expression, and labels in one step."""
