"""The one implementation of the rules: compiled kernels over 64-bit sets of cards."""
