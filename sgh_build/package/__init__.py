"""The anonymised package: writing it once a build is audited and signed, and checking one.

- `writing`: the `package` command.
- `check`: `verify PACKAGE.zip`. `examine` reads the zip or folder for it.
- `receipt`: the format of the signatures that go with a package. `receipt_writing` makes one, and
  `receipt_check` holds a package to it.
- `archive`: the zip itself, written reproducibly and read within limits.
- `identifiers`: the words of a project that a package must not hold.

What a package holds is decided in `study.shipping`, since signatures bind it before any zip exists.
"""
