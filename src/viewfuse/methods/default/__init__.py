"""ViewFuse, the default method."""
