"""Confines tools: network egress and SSRF rules, file roots, shell command rules, and sandboxes."""
