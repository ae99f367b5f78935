"""Signing in to a remote server with OAuth, and keeping that login's tokens fresh."""
