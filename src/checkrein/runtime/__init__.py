"""The guard and its runs: the engine's public face."""
