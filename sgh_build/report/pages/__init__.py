"""The documents of a build. Each is a pure function of the account."""
