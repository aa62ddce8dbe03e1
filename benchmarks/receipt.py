"""Checking a package against its receipt, with one statement for each image at each of four gates.

The packages are put together directly from real fields, and signed in this process with a throwaway key.
"""

import argparse
import base64
import hashlib
import resource
import tempfile
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding as KeyEncoding
from cryptography.hazmat.primitives.serialization import PublicFormat

from benchmarks import real
from benchmarks.timing import print_table, sgh
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.png import pixel_digest
from sgh_build.gates import ssh, sshsig
from sgh_build.gates.definition import AUTHORITY, BUILT_IN_GATES, RIGHTS, namespace
from sgh_build.gates.offers import fill_template, template_of
from sgh_build.gates.statement import Claim, Release
from sgh_build.package.archive import write_zip
from sgh_build.package.receipt import ClaimedAudit, Receipt, ReceiptEntry
from sgh_build.study.records.lock import record_bytes
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.encoding import shipped_files
from sgh_build.study.shipping.files import shipment_of

SIGNER, LABEL, QUESTION, UM_PER_PX = "ana@lab.example", "Gastric mucosa", "Is it plausible tissue?", 0.5
KEY = Ed25519PrivateKey.generate()
PUBLIC = KEY.public_key().public_bytes(KeyEncoding.OpenSSH, PublicFormat.OpenSSH).decode()


def strings(*values):
    return b"".join(len(value).to_bytes(4) + value for value in values)


def approval(gate, digests, label=None, release=None):
    claim = Claim(
        subject=[{"name": name, "digest": {"sha256": digest}} for name, digest in digests.items()],
        asked={
            "project": "p",
            "gate": gate,
            "question": QUESTION,
            "label": label,
            "um_per_px": UM_PER_PX,
            "findings": {},
        },
    )
    template = template_of(claim, shows_label=True, release=release)
    data = fill_template(
        template, decision="approve", note="", signer=SIGNER, time=datetime.now(UTC)
    ).statement
    terms = strings(namespace(gate).encode(), b"", b"sha512")
    value = strings(b"ssh-ed25519", KEY.sign(b"SSHSIG" + terms + strings(hashlib.sha512(data).digest())))
    blob = b"SSHSIG\0\0\0\1" + strings(base64.b64decode(PUBLIC.split()[1])) + terms + strings(value)
    armoured = (
        f"-----BEGIN SSH SIGNATURE-----\n{base64.encodebytes(blob).decode()}-----END SSH SIGNATURE-----\n"
    )
    return ReceiptEntry(statement=data.decode(), signature=armoured)


def images(count, width, height):
    """Yield different crops of one canvas of real fields, which wraps around."""
    canvas = real.canvas([row["path"] for row in real.index("ocelot")[:8]])
    canvas = np.pad(canvas, ((0, height), (0, width), (0, 0)), "wrap")
    places = list(product(range(0, 2048, 16), range(0, 4096, 16)))
    for top, left in places[:count]:
        yield canvas[top : top + height, left : left + width]


def contents_with(digests, width, height):
    return PackageContents(
        canvas={"width": width, "height": height, "um_per_px": UM_PER_PX},
        names="images/{n:05}.png",
        columns={"file": "file", "label": "label"},
        images=[{"sha256": digest, "label": LABEL} for digest in digests],
        overlays=[],
        layout_percents=[],
        credits=[],
        bag=None,
    )


def write(folder, count, width, height):
    """Write a package, its receipt and a list of keys. Return the receipt's statements."""
    encodings, digests, entries = shipped_files(contents_with(["0" * 64] * count, width, height)), [], []
    (folder / "images").mkdir()
    for (name, encoding), rgb in zip(encodings.items(), images(count, width, height), strict=True):
        (folder / name).write_bytes(data := encoding.encode(rgb))
        digests.append(digest_bytes(data))
        subject = {"pixels": pixel_digest(rgb)}
        entries += [approval(gate, subject, LABEL) for gate in BUILT_IN_GATES[:4]]
    shipment = shipment_of(contents_with(digests, width, height))

    def take(name):
        data = shipment.texts.get(name) or (folder / name).read_bytes()
        (folder / name).unlink(missing_ok=True)
        return data

    with (folder / "p.zip").open("wb") as handle:
        write_zip(handle, shipment.digests, take)
    entries.append(approval(RIGHTS, shipment.digests))
    terms = {"question": QUESTION, "signers": 1, "different_from": []}
    release = Release(
        gates={
            gate: terms | {"signed_for": "package" if gate in (RIGHTS, AUTHORITY) else "image"}
            for gate in BUILT_IN_GATES
        },
        rests_on=[digest_bytes(entry.statement.encode()) for entry in entries],
        vouches_for=[],
    )
    entries.insert(0, approval(AUTHORITY, shipment.digests, release=release))
    audit = ClaimedAudit(version="0", depth="default", checked={}, lifted_by_others=[])
    (folder / "p.receipt.json").write_bytes(record_bytes(Receipt(keys=[], audit=audit, statements=entries)))
    (folder / "signers").write_text(f"{SIGNER} {PUBLIC}\n")
    return entries


def cpu_ms_each(check, entry, times):
    def cpu():
        return sum(
            resource.getrusage(who)[kind]
            for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
            for kind in (0, 1)
        )

    started = cpu()
    assert all(check(entry.statement.encode(), entry.signature.encode(), RIGHTS) for _ in range(times))
    return f"{(cpu() - started) / times * 1000:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=20_000)
    rows = []
    for count, width, height in (
        (10, 256, 256),
        (10, 1024, 1024),
        (10, 4096, 2048),
        (parser.parse_args().tiles, 256, 256),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            package, receipt, signers = (
                Path(scratch, name) for name in ("p.zip", "p.receipt.json", "signers")
            )
            statements = len(write(Path(scratch), count, width, height))
            runs = [
                sgh("verify", package, "--receipt", receipt, "--signers", signers)
                for _ in range(3 if count == 10 else 1)
            ]
            best = min(runs, key=lambda run: run.seconds)
            sizes = (f"{path.stat().st_size / 1e6:,.1f}" for path in (package, receipt))
            times = (f"{best.seconds:.2f}", f"{best.cpu_seconds:.2f}", f"{best.peak_mb:,.0f}")
            rows.append([f"{count:,} of {width}×{height}", f"{statements:,}", *sizes, *times])
    print_table(["images", "statements", "zip, MB", "receipt, MB", "wall s", "CPU s", "peak MB"], rows)
    entry = approval(RIGHTS, {"a": "0" * 64})
    print_table(
        ["one Ed25519 signature", "CPU ms"],
        [
            ["in process", cpu_ms_each(sshsig.signing_key, entry, 2000)],
            ["ssh-keygen", cpu_ms_each(ssh.signing_key, entry, 50)],
        ],
    )


if __name__ == "__main__":
    main()
