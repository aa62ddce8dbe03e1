"""A study as values: its manifest, its selection rule, the records that a build stores, and what ships."""
