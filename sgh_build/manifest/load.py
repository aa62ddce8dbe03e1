"""Reading a manifest, and checking that its parts name one another."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.validation import Keys, key_path, nearest, validate
from sgh_build.manifest.layers import Fetch, Layers, as_it_is, read_layers
from sgh_build.manifest.model import Manifest
from sgh_build.rule.pasting import placeholder_problem

# The funnel and the list of skips use these words for themselves.
_RESERVED = {"filters": "pool", "constraints": "reject"}


@dataclass(frozen=True)
class ManifestFile:
    """A valid manifest, whose tables are named relative to `path`."""

    path: Path
    manifest: Manifest
    layers: Layers

    def where(self, *keys: str | int) -> str:
        return self.layers.where(keys)


def read_manifest(path: Path, fetch: Fetch = as_it_is, *, needs_candidates: bool = True) -> ManifestFile:
    layers = read_layers(path, fetch)
    if str(layers.data.get("schema")).startswith("sgh-build/protocol"):
        raise BadInput(f"{path}: this is a protocol, not a manifest. Run: sgh-build protocol {path}")
    manifest = validate(Manifest, layers.data, layers.where)
    faults = [*_broken_links(manifest), *(_no_candidates(manifest) if needs_candidates else ())]
    if fetch is as_it_is:  # An earlier revision can no longer be mended, and must still open.
        faults += _placeholders(layers.data)
    if problems := [f"{layers.where(keys)}: {problem}" for keys, problem in faults]:
        raise BadInput(*problems)
    paths: dict[str, object] = {
        key: layers.rebase([key], written)
        for key in ("references", "pairs", "protocol")
        if (written := getattr(manifest, key)) is not None
    }
    for key in ("candidates", "reference_folders"):
        paths[key] = [layers.rebase([key], written) for written in getattr(manifest, key)]
    return ManifestFile(path, manifest.model_copy(update=paths), layers)


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    """The message for a name that stands for nothing."""
    listing = f" Use one of: {', '.join(known)}." if 0 < len(known) <= 12 else ""
    return f"there is no {kind} '{name}'.{nearest(name, list(known)) or listing}"


def _broken_links(manifest: Manifest) -> Iterator[tuple[Keys, str]]:
    for keys, kind, names, known in _links(manifest):
        yield from ((keys, unknown(kind, name, known)) for name in names if name not in known)
    for section, word in _RESERVED.items():
        if word in getattr(manifest.selection, section):
            yield ("selection", section, word), f"reports use the name '{word}' themselves. Choose another."
    for name, relaxation in manifest.relaxations.items():
        check = manifest.selection.filters.get(relaxation.filter)
        if check and getattr(check, relaxation.bound) is None:
            sides = " and ".join(f"`{side}`" for side, _ in check.bounds())
            yield ("relaxations", name, "bound"), f"filter '{relaxation.filter}' has only {sides}."
        if check and relaxation.category in manifest.categories and not check.applies_to(relaxation.category):
            yield ("relaxations", name), f"filter '{relaxation.filter}' does not apply to that category."


def _placeholders(value: object, keys: tuple[str | int, ...] = ()) -> Iterator[tuple[Keys, str]]:
    """Here and not in the model, since a stored lock holds a manifest too."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _placeholders(inner, (*keys, key))
    elif keys[-1] == "reason" and (problem := placeholder_problem(str(value))):
        yield keys, f"{key_path(keys)}: {problem}"


def _no_candidates(manifest: Manifest) -> Iterator[tuple[Keys, str]]:
    if not manifest.arms:
        yield ("arms",), "there are no arms. Under `arms`, name each way of making candidates."
    elif not manifest.candidates and not any(arm.generator for arm in manifest.arms.values()):
        yield (
            ("arms",),
            "there are no candidates. Name a table under `candidates`, or give an arm a `generator`.",
        )


def _links(manifest: Manifest) -> Iterator[tuple[Keys, str, list[str], Collection[str]]]:
    """Each place that names other parts of the manifest: its keys, their kind, the names and those known."""
    categories, filters = manifest.categories, manifest.selection.filters
    for name, check in filters.items():
        yield ("selection", "filters", name, "categories"), "category", check.categories or [], categories
    for name, relaxation in manifest.relaxations.items():
        yield ("relaxations", name, "category"), "category", [relaxation.category], categories
        yield ("relaxations", name, "filter"), "filter", [relaxation.filter], filters
    for index, swap in enumerate(manifest.swaps):
        yield (
            ("swaps", index, "under"),
            "relaxation",
            [swap.under] if swap.under else [],
            manifest.relaxations,
        )
    for name, arm in manifest.arms.items():
        chosen = arm.generator.categories if arm.generator else None
        yield ("arms", name, "generator", "categories"), "category", chosen or [], categories
    for name, overlay in manifest.overlays.items():
        yield ("overlays", name, "categories"), "category", overlay.categories, categories
    for name, source in manifest.sources.items():
        yield ("sources", name, "arms"), "arm", source.arms, manifest.arms
    for check_name, allowance in manifest.allow.items():
        yield ("allow", check_name, "arms"), "arm", allowance.arms or [], manifest.arms
