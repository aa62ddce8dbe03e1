"""Writing the anonymised package once a build is sound and signed, and checking one."""
