"""Readers of AnnData, MuData and 10x Genomics output."""
