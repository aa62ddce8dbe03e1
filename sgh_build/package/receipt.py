"""The receipt's format. It lies beside the zip, because it names the signers and the zip is anonymous."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.base.files.reading import MIB, read_bytes
from sgh_build.base.values import Model, Sha256
from sgh_build.gates.statement import SignedSitting
from sgh_build.study.records.lock import parse_record

SUFFIX = ".receipt.json"

MAX_BYTES = 512 * MIB
"""A statement takes about 1.2 kB, so this holds 20,000 images with 20 approvals each."""


class ReceiptEntry(Model):
    """One approval as it was signed. Its annex stays in the project."""

    statement: str = Field(description="The text of `statement.json`. Its UTF-8 bytes are what is signed.")
    signature: str | None = Field(
        description="As `ssh-keygen -Y sign` writes it. Null if a sitting covers it."
    )


class DrawOpenings(Model):
    """What ties a draw's seals to the images that ship, by their pixel digests. It needs no signature."""

    members: dict[Sha256, Sha256] = Field(description="For each image that belongs to the draw.")
    pool: dict[Sha256, Sha256] = Field(description="Only for those in its sample.")


class ClaimedAudit(Model):
    """What `package` found just before it wrote the zip. Nobody signs this: it is the author's claim."""

    version: str = Field(max_length=40, description="Of sgh-build.")
    depth: Literal["quick", "default", "full"]
    faults: Literal[0] = Field(0, description="With any, no package is written.")
    checked: dict[str, dict[str, int]] = Field(description="By kind of artefact, as `verify --json` has it.")
    lifted_by_others: list[str] = Field(description="Rejections that two people lifted in a signer's place.")


class Receipt(Model):
    """A package's `NAME.receipt.json`."""

    format: Literal["sgh-build/receipt/1"] = Field("sgh-build/receipt/1", alias="schema")
    keys: list[str] = Field(
        max_length=1000, description="Lines of an `allowed_signers` file. They are the author's own claim."
    )
    audit: ClaimedAudit
    statements: list[ReceiptEntry] = Field(
        description="The release first, then the draws and approvals that it rests on."
    )
    sittings: list[SignedSitting] = Field(
        [], description="The signatures that cover several statements each."
    )
    openings: dict[Sha256, DrawOpenings] = Field({}, description="By the digest of each draw's statement.")


def receipt_path(package: Path) -> Path:
    """Return where the receipt of a zip is written."""
    return package.with_name(package.stem + SUFFIX)


def read_receipt(path: Path) -> Receipt:
    """Parse a receipt, checking none of it. Raise `BadInput` for any other file."""
    return parse_record(Receipt, read_bytes(path, limit=MAX_BYTES), f"{path} is no receipt")
