"""What a manifest's protocol means for its audit and its package."""

from pathlib import Path
from shlex import join

from sgh_build.base.errors import CheckFailed
from sgh_build.base.options import Options
from sgh_build.protocol.history import require_unchanged

# Each function loads the rest of this package itself, so that a study without a protocol never pays for it.


def protocol_notes(path: Path, options: Options, signers: Path | None, *, quick: bool) -> list[str]:
    """Return an audit's notes on a protocol.

    Like an open human gate, a protocol that has not passed is no fault of the build. One that has changed
    since it was frozen, or no longer gives its recorded result, raises `CheckFailed`.
    """
    from sgh_build.protocol.plan import load_plan
    from sgh_build.protocol.run import run_protocol

    if quick:
        require_unchanged(load_plan(path, options.jobs).record)
        return [f"The protocol {path.name} was not run at this depth."]
    result = run_protocol(path, options, record=False, signers=signers, at="recorded")
    if not result.on_record and any(entry.kind == "result" for entry in result.log):
        command = join(["sgh-build", "protocol", str(path)])
        raise CheckFailed(f"{path}: its tables no longer give the result on record. Run: {command}")
    return [f"The protocol {path.name}: {result.summary}", *result.obstacles]


def require_passed(path: Path, options: Options | None) -> str:
    """Return the protocol's summary, or raise `CheckFailed` unless it has passed and that is on record.

    The result must be on record, since that is what the release gate signs.
    """
    from sgh_build.protocol.run import run_protocol

    result = run_protocol(path, options, record=False)
    refusals = list(result.obstacles)
    if not result.on_record:
        steps = ["protocol"] if result.frozen else ["freeze", "protocol"]
        commands = ", then ".join(join(["sgh-build", step, str(path)]) for step in steps)
        refusals.append(f"Its present result is not on record. Run: {commands}, and build again.")
    if refusals:
        raise CheckFailed(f"No package was written, because the protocol {path} has not passed.", *refusals)
    return result.summary
