"""The release number, read by the wheel builder too."""

__version__ = "0.1.0"
