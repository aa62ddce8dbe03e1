"""What the terminal shows of a withdrawal of consent."""

from sgh_build.base.document import table
from sgh_build.base.text import counted, listed, slots
from sgh_build.cli.common import heading, print_table, say
from sgh_build.cli.terminal import print_blocks
from sgh_build.commands.withdrawal import PatientReport, TouchedFinal, TouchedPackage
from sgh_build.study.rule.explanation import Replacements

_REFERENCES_NAMED = 2
_IMAGES_SHOWN = 40


def print_patient(report: PatientReport) -> None:
    """Print what is touched. Long tables of images are cut short, but never the lines to paste."""
    say(f"{report.patient}: {counted(len(report.references), 'reference')}", "bold")
    say(listed(report.references) or "The references' table has no row of this patient.")
    heading("Finals")
    if report.finals:
        rows = [(final.slot, final.id, _through(final)) for final in report.finals]
        print_blocks(table(["slot", "candidate", "through"], rows, most=_IMAGES_SHOWN))
    else:
        say("None is known to draw on this patient.")
    if report.models:
        heading("Worked out from these references")
        print_table(
            ["what", "of", "category", "references"],
            [
                [model.kind, model.name, model.category or "all", len(model.references)]
                for model in report.models
            ],
        )
    heading("Past packages")
    for package in report.packages:
        _print_package(package)
    if not report.packages:
        say("None that private/ records is known to hold such an image.")
    if report.unknown:
        heading("Not known")
        for sentence in report.unknown:
            say(sentence)
    if report.finals:
        _print_swaps(report.replacements)


def _through(final: TouchedFinal) -> str:
    return "; ".join(
        f"{how}: {listed(references, most=_REFERENCES_NAMED)}" if references else how
        for how, references in final.through.items()
    )


def _print_package(package: TouchedPackage) -> None:
    say(f"{package.package or 'A package'} ({package.name_map})", "bold")
    if package.images:
        rows = [[name, final.id, _through(final)] for name, final in package.images.items()]
        print_blocks(table(["image", "candidate", "through"], rows, most=_IMAGES_SHOWN))
    if package.unknown:
        say(f"Nothing on record says whose tissue is behind {listed(package.unknown)}.")


def _print_swaps(found: Replacements) -> None:
    heading("Swaps and removals" if found.removals else "Swaps")
    if found.unfilled:
        say(f"No swap was found for {slots(found.unfilled)}. Add candidates, or reject and lower the count.")
    if found.paste:
        reasons = " Write each relaxation's reason." if found.relaxations else ""
        say(f"The rule accepts these together. Add them after any that the manifest has.{reasons}\n")
        say(found.paste)
