"""Overlays: what is drawn on a final."""
