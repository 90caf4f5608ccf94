"""Clustering algorithms on plain arrays and graphs, and the indices that rate them."""
