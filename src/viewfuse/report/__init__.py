"""Plots, the HTML page made from them, and the call that writes a whole folder of results."""
