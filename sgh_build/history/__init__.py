"""Freezing what a file means, and keeping each later change on record.

`chain` and `log` work on values alone. `store` and `witnesses` read and write the folder, `recording`
freezes and amends any kind of file, and `manifests` says what that covers for a manifest.
"""
