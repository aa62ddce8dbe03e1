"""`review`: writing the page that a signer opens in a browser, or a blind test."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.options import Options
from sgh_build.base.text import counted, first_and_rest, listed
from sgh_build.cli.common import command_line, json_option, manifest_argument, print_json, say, with_options

if TYPE_CHECKING:
    from sgh_build.review.writing import ReviewResult

_LONG_REVIEW = 1000
"""For more images, the folder and the answers grow too large for most e-mail."""


@click.command()
@manifest_argument
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write.",
)
@click.option("--gate", "gates", multiple=True, help="Ask only this gate's question. Repeat it.")
@click.option(
    "--slot",
    "slots",
    multiple=True,
    type=int,
    help="Ask only about this final, even if it is signed. Repeat it.",
)
@click.option(
    "--batch",
    type=click.IntRange(min=1),
    metavar="N",
    help="Split the review into folders of up to N images, which are sent and signed apart.",
)
@click.option("--blind", is_flag=True, help="Write a test that mixes finals with real crops instead.")
@click.option(
    "--answer",
    "answers",
    multiple=True,
    nargs=2,
    metavar="CATEGORY WORDS",
    help="What the blind test calls a category, in place of its name. Repeat it.",
)
@json_option
@with_options
def review(
    manifest: Path,
    output: Path,
    gates: tuple[str, ...],
    slots: tuple[int, ...],
    batch: int | None,
    blind: bool,
    answers: tuple[tuple[str, str], ...],
    as_json: bool,
    options: Options,
) -> None:
    """Write a folder that a signer opens in a browser, offline, to look, answer and sign.

    The folder holds real patients' fields beside each image that has an open question. The signer sends
    back one file, for `gates import`.
    """
    if blind and (gates or slots or batch):
        raise click.UsageError("A blind test asks no gate's question. Leave out --gate, --slot and --batch.")
    if answers and not blind:
        raise click.UsageError("--answer is for the blind test. Add --blind, or leave it out.")
    if blind:
        _write_blind_test(manifest, output, dict(answers), as_json, options)
    else:
        from sgh_build.review.writing import write_review

        _report_page(
            manifest, write_review(manifest, output, options, gates=gates, slots=slots, batch=batch), as_json
        )


def _report_page(manifest: Path, written: "ReviewResult", as_json: bool) -> None:
    if as_json:
        print_json(written)
        return
    if written.draws:
        say(f"Wrote {written.page}, which holds no image.")
        say(f"On it, a signer draws the sample for {listed(written.draws)}.")
        say("One signer draws for each gate, and must then review its images. Others wait for the next page.")
        _say_how_to_send(manifest)
        say("Then run this command again, for the images that were drawn.")
        return
    questions = counted(written.open_questions, "open question")
    batches = (
        f"{counted(len(written.batches), 'batch', 'batches')} in {Path(written.page).parents[1]}"
        if written.batches
        else ""
    )
    say(f"Wrote {batches or written.page}: {counted(written.images, 'image')}, {questions}.")
    waiting: dict[str, list[str]] = {}
    for gate, reasons in written.not_ready.items():
        [first], rest = first_and_rest(reasons, 1)
        waiting.setdefault(f"{first} {rest}".rstrip(), []).append(gate)
    for reason, gates in waiting.items():
        say(f"{listed(gates)} cannot be signed on this page: {reason}")
    if not written.images:
        nothing = "It asks nothing yet" if written.not_ready else "Every question is signed"
        say(f"{nothing}, so there is nothing to send.")
        return
    say(written.warning, "bold")
    if not written.open_questions:
        say("No question on it is open. Send it only to a signer who wants to change an answer.")
    if written.images > _LONG_REVIEW and not batches:
        say("That is much for one sitting. Split it with --batch 500, or give the gates a `sample`.")
    _say_how_to_send(manifest, "each batch's folder" if batches else "the folder")


def _write_blind_test(
    manifest: Path, output: Path, answers: dict[str, str], as_json: bool, options: Options
) -> None:
    from sgh_build.review.blind import write_blind_test

    test = write_blind_test(manifest, output, options, answers=answers)
    if as_json:
        print_json(test)
        return
    size = f"{test.width}×{test.height} pixels"
    say(f"Wrote {test.page}: {test.synthetic} synthetic and {test.real} real crops of {size}.")
    say(f"The reader chooses among: {'; '.join(test.answers.values())}.")
    say("To reword one, in words that hold for real fields too, add: --answer CATEGORY WORDS")
    say(f"The key is in {test.key}. Keep that file, and do not send it.")
    say("The reader must take this test before they see the review page.")
    say(test.warning, "bold")
    _say_how_to_send(manifest)


def _say_how_to_send(manifest: Path, what: str = "the folder") -> None:
    importing = command_line("gates", "import", manifest, "FILE")
    say(f"Zip {what} and send it. When a file comes back: {importing}")
