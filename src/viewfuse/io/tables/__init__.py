"""Readers of tables with named rows and columns: text, Excel and Parquet."""
