"""Parsers for URLs, addresses, words and shell lines. Nothing here does I/O."""
