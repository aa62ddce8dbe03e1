"""The stages of a build, in order: `inputs`, `measurements`, `selection`, `finals`. `run` goes through them."""
