"""Mending a live pool: withdrawing items, and scoring again those who saw them."""
