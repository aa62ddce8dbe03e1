"""Generators: the arms that make candidates."""
