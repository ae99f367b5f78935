"""Readers for the shapes that logs come in. `checkrein.review.conversations` picks among them."""
