"""From the columns of an ordinary table to features: what each holds, and how it is encoded."""
