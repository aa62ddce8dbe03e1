"""Reference fields cut from whole slides. `extraction.extract_references` is the way in.

Nothing is imported here, so that `split` can be used without NumPy or OpenSlide.
"""
