"""Cuts reference fields from whole slides. The entry point is `extraction.extract_references`.

Nothing is imported here, so that `settings` can be used without NumPy or OpenSlide.
"""
