"""Questions about a selection: why a candidate is in or out, and what differs between two."""
