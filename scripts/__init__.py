"""Maintenance scripts. None is part of the package."""
