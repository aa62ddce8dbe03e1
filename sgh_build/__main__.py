"""`python -m sgh_build`."""

from sgh_build.cli import main

main(prog_name="sgh-build")
