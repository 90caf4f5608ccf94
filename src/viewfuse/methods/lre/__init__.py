"""LRE-LAMVSC: orthonormal projections onto one low-rank latent matrix."""
