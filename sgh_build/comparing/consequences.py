"""Which files and signatures outlast a change. Exact if both sides are built, else foreseen. Pure."""

from sgh_build.comparing.result import FileChanges, GateChange
from sgh_build.comparing.side import Holder, Side
from sgh_build.gates.gate import AUTHORITY, LAYOUT, Gate, gates_of
from sgh_build.gates.report import ItemState
from sgh_build.records.folder import image_name


def file_changes(before: Side, after: Side) -> FileChanges:
    exact = before.outputs is not None and after.outputs is not None
    first, second = (
        side.outputs or {}
        if exact
        else {image_name(it.slot): _pixels(side, it) for it in side.finals.values()}
        for side in (before, after)
    )
    names = sorted(first.keys() | second.keys())
    return FileChanges(
        exact=exact,
        identical=[name for name in names if first.get(name) == second.get(name)],
        changed=[name for name in names if first.get(name) != second.get(name)],
    )


def same_pixels(before: Side, old: Holder, after: Side, new: Holder) -> bool:
    if old.pixel_sha256 and new.pixel_sha256:
        return old.pixel_sha256 == new.pixel_sha256 and before.manifest.canvas == after.manifest.canvas
    return _pixels(before, old) == _pixels(after, new)


def gate_changes(before: Side, after: Side) -> list[GateChange]:
    exact = before.requests is not None and after.requests is not None
    earlier = gates_of(before.manifest)
    changes: list[GateChange] = []
    for gate in gates_of(after.manifest).values():
        was = _questions(before, earlier[gate.name], exact) if gate.name in earlier else {}
        now = _questions(after, gate, exact)
        kept = [slot for slot, question in now.items() if question in was.values()]
        # Its statement lists every other, so it is given again whenever any is.
        if gate.name == AUTHORITY and any(change.sign_again for change in changes):
            kept = []
        lapsed = [slot for slot, question in was.items() if question not in now.values() or not kept]
        signed = [was.get(item.slot) for item in _items(before, gate) if item.approvals]
        signed += [now.get(item.slot) for item in _items(after, gate) if item.approvals]
        holding = [slot for slot in kept if now[slot] in signed]
        per_image = gate.signed_for == "image"
        again = [slot for slot in now if slot and slot not in kept] if per_image else not kept
        changes.append(
            GateChange(
                gate=gate.name,
                signed_for=gate.signed_for,
                survives=[slot for slot in kept if slot] if per_image else bool(kept),
                still_holds=[slot for slot in holding if slot] if per_image else bool(holding),
                sign_again=again,
                who=(_signers(before, gate, lapsed) or [gate.who]) if again else [],
            )
        )
    return changes


def _questions(side: Side, gate: Gate, exact: bool) -> dict[int | None, object]:
    """By slot, or under None for the package: a value that is equal where a signature carries over."""
    if exact:
        return {it.slot: it.claim.digest for it in side.requests or () if it.gate.name == gate.name}
    manifest = side.manifest
    # What a final is found to inherit depends on every reference, and on how they are searched.
    searched = (side.inputs.tables.get(manifest.references or ""), manifest.screens.get("layout"))
    images: dict[int | None, object] = {
        it.slot: (
            manifest.name,
            gate.question,
            _pixels(side, it),
            manifest.categories[it.category].label,
            (it.provenance, searched) if gate.name == LAYOUT else None,
        )
        for it in side.finals.values()
    }
    if gate.signed_for == "image":
        return images
    shipped = sorted(images.values(), key=repr), searched, manifest.sources, manifest.package, manifest.allow
    if gate.name != AUTHORITY:
        return {None: shipped}
    basis = {
        final.id: (sorted(final.donors), manifest.relaxations.get(final.relaxation or ""))
        for final in side.finals.values()
    }
    return {None: (shipped, basis, manifest.swaps, manifest.gates)}


def _pixels(side: Side, final: Holder) -> object:
    """All that decides a final's pixels."""
    manifest = side.manifest
    generator = manifest.arms[final.arm].generator
    files = [side.inputs.files.get(name) for name in side.sources[final.id]]
    overlays = [
        (name, it.parameters) for name, it in manifest.overlays.items() if final.category in it.categories
    ]
    source = (
        files if files and all(files) else (final.id, generator and (generator.kind, generator.parameters))
    )
    return source, manifest.canvas, overlays


def _items(side: Side, gate: Gate) -> list[ItemState]:
    states = side.gates.gates if side.gates else []
    return [item for state in states if state.gate.name == gate.name for item in state.items]


def _signers(side: Side, gate: Gate, slots: list[int | None]) -> list[str]:
    items = (item for item in _items(side, gate) if item.slot in slots)
    return sorted({signature.signer.name for item in items for signature in item.approvals})
