"""What everything else builds on: errors, values, text, statistics and files."""
