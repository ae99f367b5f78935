# The defaults, unchanged.
version: 1
