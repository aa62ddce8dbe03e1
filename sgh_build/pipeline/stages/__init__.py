"""The stages of a build, which `run` goes through: `inputs`, `measurements`, `selection`, `finals`."""
