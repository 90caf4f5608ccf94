"""The stages of a fit that all methods share. Each is a function with a frozen result."""
