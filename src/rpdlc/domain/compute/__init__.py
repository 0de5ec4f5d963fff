"""Array types, Arrow conversions, numba kernels and thread pools."""
