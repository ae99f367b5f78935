"""Adapters to other libraries. They translate, and decide nothing."""
