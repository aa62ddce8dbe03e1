"""The steps from candidates to finals, which `build` and `verify` both run.

A step is keyed by the content of its inputs. Stages hand steps to a `Driver`, and never know whether it
stores the results (a build) or compares them with those on record (an audit).
"""
