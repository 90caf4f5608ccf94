"""Matrix products, eigenvectors and small dense helpers."""
