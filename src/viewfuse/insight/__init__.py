"""What a partition means and how far it can be trusted, and which method or setting to use."""
