"""Accuracy, speed and memory, measured side by side. Run each as `python -m benchmarks.NAME`."""
