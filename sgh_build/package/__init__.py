"""The anonymised package: writing it once a build is audited and signed, and checking one.

- `writing`: the `package` command.
- `check`: `verify PACKAGE.zip`.
- `archive`: the zip itself, written reproducibly and read within limits.
- `identifiers`: the words of a project that a package must not hold.

What a package holds is decided in `study.shipping`, since signatures bind it before any zip exists.
"""
