"""How work runs: array types, devices, row blocks, threads and compilation."""
