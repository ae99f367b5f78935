"""The operator's spec: its models, its layers and how they load."""
