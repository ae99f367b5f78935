"""Announces approvals to the webhook and to people."""
