"""Comparing the arms of a sweep, before anything is selected.

`records` reads a sweep's list, and `gathering` measures it on the build's cache. `analysis` and the modules
that it calls are pure. `page`, `plots` and `sheets` draw the report, and `run` ties them together.
"""
