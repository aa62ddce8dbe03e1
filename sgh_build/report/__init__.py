"""The account of a build that people read, with every count and figure computed from its records."""

from sgh_build.parts.declaration import Part

REPORT = Part(
    name="report",
    version=2,
    summary="Writes the reports and their pictures.",
    implementation="sgh_build.report.files:report_files",
)
"""Versioned like an instrument: an audit compares reports only with those of the same version.

It goes up with any change to their bytes, also to words that they quote, such as a metric's definition.
"""
