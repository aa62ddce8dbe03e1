"""Screens: what an image took from real fields."""
