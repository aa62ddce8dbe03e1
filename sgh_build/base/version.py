"""The release number, read by the wheel builder too."""

__version__ = "0.2.0.dev0"
