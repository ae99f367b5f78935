"""Limits on what admitted calls may do: how often, how much, and only once."""
