"""Plain array functions that know nothing of views or estimators."""
