"""Model providers' message formats, each translated in one module to the neutral `items`."""
