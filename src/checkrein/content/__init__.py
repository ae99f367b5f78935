"""Content checks: detects prompt injection, PII and secrets in text, and redacts, masks or blocks them."""
