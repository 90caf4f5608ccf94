"""From raw views to weighted principal components: fitted once, applied to any rows."""
