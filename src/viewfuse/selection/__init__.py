"""Which method or setting to use, and whether its clusters come back."""
