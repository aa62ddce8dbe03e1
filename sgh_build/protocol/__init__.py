"""Protocols: checks that are written before their results, on tables alone.

`clauses`, `finals`, `concordance` and `reading` decide, from values. `load`, `scores`, `candidates`,
`cohort` and `outcomes` read the tables, `exceptions` the signatures, and `run` ties them together.
"""
