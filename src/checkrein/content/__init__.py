"""The content boundary: finds and handles injected instructions, personal data and secrets in text."""
