"""Locks made from values, for tests that need no pixels behind them."""

from decimal import Decimal

from sgh_build.base.files.checksums import digest_bytes
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.lock import Inputs, Lock
from sgh_build.study.records.provenance import FinalImage, OverlayRecord, Provenance, SourceImage
from sgh_build.study.records.step_results import MeasuredValues, ScreenRecord
from sgh_build.study.rule.result import Selection

CANVAS = {"width": 8, "height": 6, "um_per_px": 0.5}
DRAWN = "Rods were drawn on it."


def manifest_of(**changes):
    return Manifest.model_validate(
        {
            "schema": "sgh-build/1",
            "name": "heron",
            "canvas": CANVAS,
            "categories": {"sick": {"count": 1, "label": "Inflamed"}},
            "references": "references.csv",
            "candidates": ["pool.csv"],
            "arms": {"tuned-v2": {"provenance": "procedural-layout"}},
            "sources": {"scans": {"licence": "MIT", "references": True, "arms": ["tuned-v2"]}},
        }
        | changes
    )


def final(slot, name=None, category="sick", *, label=None, layout="0", traced=(), drawn=None, **changes):
    name = name or f"candidate-{slot}"
    digests = {
        "file_sha256": digest_bytes(f"file {name}".encode()),
        "pixel_sha256": digest_bytes(name.encode()),
    }
    measured = MeasuredValues(
        values={"layout_inheritance": layout and Decimal(layout)},
        details={"references": dict.fromkeys(traced, 0.5)},
    )
    overlay = OverlayRecord(
        name="rods",
        part=None,
        original="",
        summary=drawn or "",
        disclosure=DRAWN,
        seed=1,
        marks=[],
        details={},
    )
    return Provenance(
        slot=slot,
        category=category,
        label=label or f"Label of {category}",
        id=name,
        arm="tuned-v2",
        provenance="procedural-layout",
        donors=[],
        seeds={},
        fields={},
        notes="",
        image=FinalImage(file=f"images/{slot}.png", **digests, **CANVAS),
        source=SourceImage(file=f"{name}.png", **digests, conversions=[], colour_policy=""),
        recipe=None,
        values={},
        details={},
        overlays=[overlay] if drawn else [],
        screens={
            "layout": ScreenRecord(measured=measured, references=4, screened_share=1, matches=[], nearest=[])
        },
        swap=None,
        relaxation=None,
    ).model_copy(update=changes)


def lock_of(*finals, faults=(), **manifest):
    nothing = {name: {} if name in ("funnel", "excluded") else [] for name in Selection.model_fields}
    return Lock(
        versions={},
        manifest=manifest_of(**manifest),
        inputs=Inputs(tables={}, files={}),
        selection=Selection(**nothing),
        finals=list(finals or [final(1)]),
        faults=list(faults),
        outputs={},
        steps={},
    )
