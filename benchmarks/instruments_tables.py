"""Markdown tables for the instruments' benchmarks."""


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def header(*names):
    print()
    row(*names)
    row("---", *["--:"] * (len(names) - 1))
