"""A manifest and its tables, checked where they enter and parsed into a `Study`."""
