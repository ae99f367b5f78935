"""Model providers' formats. One module reads and writes each, to and from the neutral `items`."""
