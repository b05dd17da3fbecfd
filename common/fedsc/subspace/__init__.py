"""Self-expression, affinities and spectral cuts: arrays in, arrays out."""
