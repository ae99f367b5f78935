"""Model calls: one turn, the history matcher, each provider's format, the chat loop and the answer checks."""
