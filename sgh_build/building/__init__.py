"""What a build consists of, and putting it in place."""
