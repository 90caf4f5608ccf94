"""MVDALE-NMF: deep non-negative factorisation with an encoder and a decoder."""
