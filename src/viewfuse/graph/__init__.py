"""Nearest neighbours, and the affinity graphs built on them."""
