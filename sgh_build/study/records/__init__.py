"""The JSON that a build stores. `schemas/` is generated from these models."""
