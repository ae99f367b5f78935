"""Bounds on what tools can reach: the network, files, commands and code."""
