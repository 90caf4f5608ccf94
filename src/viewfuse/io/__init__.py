"""Readers: from files to `Views`."""
