"""The model and tool loop behind `run.chat`."""
