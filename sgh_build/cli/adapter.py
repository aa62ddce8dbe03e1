"""`train-adapter`."""

from dataclasses import asdict
from pathlib import Path

import click

from sgh_build.cli.common import json_option, manifest_argument, print_json, say, with_options
from sgh_build.options import Options


@click.command("train-adapter")
@manifest_argument
@click.option(
    "--steps", type=click.IntRange(1), default=20_000, show_default=True, help="Train until this step."
)
@click.option("--arm", help="Whose adapter, if the arms name several.")
@click.option("--batch", type=click.IntRange(1), help="Windows in a step.")
@click.option("--learning-rate", type=click.FloatRange(0, 1, min_open=True), help="AdamW's rate.")
@click.option("--seed", type=int, help="Decides the first weights, the examples and the noise.")
@json_option
@with_options
def train_adapter(
    manifest: Path, steps: int, arm: str | None, as_json: bool, options: Options, **settings: float | None
) -> None:
    """Train the adapter that makes a diffusion arm follow its label map, on the training references.

    It goes into the folder that the arm names, and a second run goes on from the last checkpoint.
    """
    from sgh_build.building.adapter import train_adapter as train
    from sgh_build.values import counted

    given = {name: value for name, value in settings.items() if value is not None}
    folder, trained = train(manifest, steps, options, arm=arm, **given)
    if as_json:
        print_json({"folder": folder.as_posix(), **asdict(trained)})
        return
    resumed = f", from step {trained.resumed_from:,}" if trained.resumed_from else ""
    say(f"{folder} holds {counted(trained.steps, 'step')} on {counted(trained.fields, 'field')}{resumed}.")
    say(f"To pin it, set its `sha256` to {trained.sha256}")
    if trained.too_small:
        say(f"Smaller than a window, and left out: {', '.join(trained.too_small)}")
