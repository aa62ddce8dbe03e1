"""The six built-in gates, and those that a manifest adds."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.yaml import read_yaml
from sgh_build.base.text import did_you_mean
from sgh_build.base.values import Model, Number
from sgh_build.study.manifest import GateBlock, Manifest
from sgh_build.study.manifest.reading import unknown_name_message

CLINICAL = "clinical-review"
DISEASE = "disease-truth"
LAYOUT = "manual-layout-retention"
RIGHTS = "submission-rights"
AUTHORITY = "package-authority"
PACKAGE_GATES = (RIGHTS, AUTHORITY)
BUILT_IN_GATES = (CLINICAL, DISEASE, "target-scale-fidelity", LAYOUT, *PACKAGE_GATES)

# A name is also a folder and a signature's namespace, on systems that ignore case too.
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")

EXCEPTION = "protocol.exception"
"""What a protocol's exceptions are filed and signed under. With its dot, no gate can have this name."""


class Gate(Model):
    """A question that only a person can answer."""

    name: str
    signed_for: Literal["image", "package"]
    question: str
    who: str
    look_at: str
    signers: int = Field(1, description="How many different people must approve.")
    different_from: list[str] = Field([], description="The gates whose approvers cannot approve this one.")
    sample: int | None = Field(None, description="How many finals a signer sees at least. Null for all.")
    faulty_at_most: Number | None = Field(None, description="The share that a sample's bound must be within.")
    dropped: bool = Field(False, description="Whether the manifest lacks it, and only a rejection keeps it.")


def gates_of(manifest: Manifest) -> dict[str, Gate]:
    """Return a manifest's gates by name, in signing order. Raise `BadInput` if its `gates` has errors."""
    known = list(dict.fromkeys([*BUILT_IN_GATES, *manifest.gates]))
    if problems := [
        f"gates.{name}: {problem}"
        for name, block in manifest.gates.items()
        for problem in _block_problems(name, block, known)
    ]:
        raise BadInput(*problems)
    gates = {gate.name: gate for gate in _built_in_gates()}
    for name, block in manifest.gates.items():
        stated = block.model_dump(exclude_none=True)
        gates[name] = (
            gates[name].model_copy(update=stated) if name in BUILT_IN_GATES else _custom_gate(name, stated)
        )
    return {gate.name: gate for gate in in_signing_order(gates.values())}


def states_review(manifest: Manifest) -> bool:
    """Return whether a package tells how its images were reviewed, as one with a card or a sample does."""
    return bool(manifest.package.card) or any(block.sample for block in manifest.gates.values())


def in_signing_order(gates: Iterable[Gate]) -> list[Gate]:
    """Sort gates: those for images, then those for the package, and `package-authority` last."""
    return sorted(gates, key=lambda gate: (gate.name == AUTHORITY, gate.signed_for == "package"))


def dropped_gate(name: str, question: str, *, for_image: bool) -> Gate:
    """Return a stand-in for a rejected gate that the manifest no longer has.

    It needs approvals only to lift the rejection.
    """
    return Gate(
        name=name,
        signed_for="image" if for_image else "package",
        question=question,
        who="Whoever rejected it. The manifest no longer has this gate, but their rejection stands.",
        look_at="What the question names, and whether the reason for the rejection is gone.",
        signers=0,
        dropped=True,
    )


def namespace(gate: str) -> str:
    """Return a gate's SSH signature namespace, so that its signatures are valid for nothing else."""
    return f"{gate}@sgh-build"


@cache
def _built_in_gates() -> tuple[Gate, ...]:
    # A wheel holds a copy of the checkout's top-level gates/.
    packaged = Path(__file__).with_name("definitions")
    folder = packaged if packaged.is_dir() else Path(__file__).parents[2] / "gates"
    return tuple(Gate(name=name, **read_yaml(folder / f"{name}.yaml").data) for name in BUILT_IN_GATES)


def _custom_gate(name: str, stated: dict[str, object]) -> Gate:
    defaults = {
        "signed_for": "image",
        "who": "A signer listed for it.",
        "look_at": "What the question names.",
    }
    return Gate.model_validate({"name": name} | defaults | stated)


def _block_problems(name: str, block: GateBlock, known: list[str]) -> Iterator[str]:
    for other in block.different_from:
        if other == name:
            yield "`different_from` names this very gate. For more people, raise `signers`."
        elif other not in known:
            yield f"in `different_from`, {unknown_name_message('gate', other, known)}"
    if (block.sample is None) != (block.faulty_at_most is None):
        yield "`sample` and `faulty_at_most` go together, as in {sample: 299, faulty_at_most: 0.01}."
    elif block.sample and (name in PACKAGE_GATES or block.signed_for == "package"):
        yield "a gate for the whole package has no images to sample. Remove `sample` and `faulty_at_most`."
    if name in BUILT_IN_GATES:
        if block.question or block.signed_for or block.who or block.look_at:
            yield (
                "one of the six gates takes only `signers`, `different_from`, `sample` and `faulty_at_most`. "
                "Ask your own question under another name."
            )
    elif not NAME.fullmatch(name):
        yield "a gate's name has up to 64 lower-case letters, digits, '-' and '_'. Rename it."
    elif block.question is None:
        yield f"a gate of your own needs a `question`.{did_you_mean(name, BUILT_IN_GATES) or ' Add one.'}"
