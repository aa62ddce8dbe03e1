"""The card: what it says, what it keeps back, how the gates sign it, and that others' loaders read it."""

import csv
import io
import json
import re
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sgh_build import build, diff
from sgh_build.base.project import Project
from sgh_build.commands.verify import verify_project
from sgh_build.gates import package_digests, review_gates
from sgh_build.package.archive import write_zip
from sgh_build.package.check import verify_package
from sgh_build.package.identifiers import leak_warnings
from sgh_build.package.receipt_writing import receipt_of
from sgh_build.package.writing import preview, write_package
from sgh_build.report.card_figures import real_spread
from sgh_build.review.writing import write_review
from sgh_build.study import catalog
from sgh_build.study.records.lock import read_lock
from sgh_build.study.shipping import PackageContents, contents_of
from sgh_build.study.shipping.anonymity import IdentifierKind, leaks
from sgh_build.study.shipping.files import finals_by_name, shipment_of
from tests.projects import (
    CATEGORIES,
    copy_of,
    edit_manifest,
    load,
    read_table,
    run,
    save,
    small_project,
    snapshot,
    texture,
    write_table,
)
from tests.signing import add_signer, make_key, sign_at_terminal, sign_gates

HEADINGS = [
    "Congruence",
    "Coverage",
    "Constraint",
    "Completeness",
    "Compliance",
    "Comprehension",
    "Consistency",
]
IMAGE_GATES = ["clinical-review", "disease-truth", "target-scale-fidelity", "manual-layout-retention"]
PACKAGE_GATES = ["submission-rights", "package-authority"]
CARD_FILES = ["README.md", "card.html", "card.csv", "croissant.json", "contents.json"]
MARKUP = "<script>alert(1)</script> ![x](http://example.test/x.png) **bold** | {{ 7 }}"
RESERVATION = "No goblet cell is <i>identifiable</i>."
CARD = {
    "title": "Pink <b>patterns</b>",
    "method": f"Filtered noise.\n\n# {MARKUP}",
    "intended_use": "Testing.",
    "not_for": "Diagnosis.",
    "licence": "CC0-1.0",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Five held-out patients in each category, captions of both kinds, and a swap under a relaxation."""
    folder = tmp_path_factory.mktemp("card")
    relaxation = {
        "category": "calm",
        "filter": "pale",
        "bound": "max",
        "by": 0.3,
        "reason": "Holes are fine.",
    }
    manifest = small_project(
        folder,
        package={"card": CARD | {"captions": {"calm-0": "=1+1, by the manifest"}}},
        relaxations={"paler": relaxation},
        swaps=[{"slot": 2, "out": "calm-1", "in": "calm-4", "under": "paler", "reason": "More holes."}],
    )
    references = read_table(folder / "references.csv")
    for offset, category in enumerate(CATEGORIES):
        for number, pale in ((4, 0.13), (5, 0.19), (6, 0.24)):
            file = f"real/{category}-{number}.png"
            save(folder / file, texture(1000 + 10 * offset + number, pale=pale))
            references.append(
                {"file": file, "category": category, "split": "heldout", "slide": f"S{offset}{number}x"}
            )
    write_table(folder / "references.csv", references)
    captions = {"calm-0": "Replaced.", "inflamed-0": "By the table.", "inflamed-3": "Not chosen."}
    candidates = read_table(folder / "candidates.csv")
    write_table(folder / "candidates.csv", [row | {"caption": captions.get(row["id"])} for row in candidates])
    assert build(manifest).lock.faults == []
    key = make_key(tmp_path_factory.mktemp("keys"))
    add_signer(manifest, key)
    return manifest, key


@pytest.fixture(scope="module")
def signed(built, tmp_path_factory):
    manifest, key = copy_of(built[0], tmp_path_factory.mktemp("signed")), built[1]
    sign_gates(manifest, key, IMAGE_GATES)
    sign_gates(manifest, key, ["disease-truth"], slots=[3], reservation=RESERVATION)
    sign_gates(manifest, key, PACKAGE_GATES)
    return manifest, key


@pytest.fixture(scope="module")
def package(signed, tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "entry.zip"
    write_package(signed[0], path)
    return path


@pytest.fixture(scope="module")
def files(package):
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def lock(built):
    return read_lock(Project(built[0]))


def sections(files, level="##"):
    """The README's text under each heading of a level."""
    parts = re.split(rf"^{level} (.*)\n", files["README.md"].decode(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def rows_of(data):
    return {row["file"]: row for row in csv.DictReader(io.StringIO(data.decode()))}


def gate_states(manifest, at="now"):
    project = Project(manifest)
    lock = read_lock(project)
    return {state.gate.name: state for state in review_gates(project, lock.manifest, lock, at=at).gates}


def approve_with_an_expired_key(manifest, tmp_path, **answer):
    former = make_key(tmp_path / "keys", "former@example.test")
    add_signer(manifest, former)
    sign_gates(manifest, former, ["clinical-review"], time=datetime(2020, 1, 1, tzinfo=UTC), **answer)
    listed = manifest.parent / "gates/allowed_signers"
    listed.write_text(
        listed.read_text().replace(f"{former.name} ", f'{former.name} valid-before="20210101",')
    )


def with_card(lock, **words):
    block = lock.manifest.package
    block = block.model_copy(update={"card": block.card.model_copy(update=words)})
    return lock.model_copy(update={"manifest": lock.manifest.model_copy(update={"package": block})})


def test_the_card_has_the_seven_headings_and_what_belongs_under_them(files):
    found = sections(files)
    assert [heading for heading in found if heading in HEADINGS] == HEADINGS
    assert "Holes are fine." in found["Constraint"]
    assert "More holes." in found["Comprehension"]
    assert "Approved for 4 of 4 images" in found["Comprehension"]
    assert "A search of 14 real fields found no copied pixels" in found["Compliance"]
    assert "4 training patients and 10 held-out patients" in found["Compliance"]
    assert "Not measured:" in found["Consistency"]
    assert "draft" not in files["README.md"].decode()


def test_captions_reservations_and_values_stand_with_their_own_images(files, lock):
    rows, entries = rows_of(files["card.csv"]), sections(files, "###")
    captions = {"calm-0": "'=1+1, by the manifest", "inflamed-0": "By the table."}
    for name, final in finals_by_name(lock).items():
        assert rows[name]["caption"] == captions.get(final.id, "")
        assert (RESERVATION in rows[name]["reservations"]) == (final.slot == 3)
        assert ("goblet" in entries[name]) == (final.slot == 3)
        assert ("More holes." in entries[name]) == (final.slot == 2)
        pale = (np.asarray(load(io.BytesIO(files[name]))).min(axis=2) > 225).mean()
        assert float(rows[name]["pale_fraction"]) == pytest.approx(pale, abs=0.02)


def test_the_real_range_is_that_of_the_held_out_fields_and_shows_none_of_them(files, signed):
    heldout = read_table(signed[0].parent / "build/study/selection/heldout.csv")
    comparisons = json.loads(files["contents.json"])["card"]["figures"]["comparisons"]
    (calm,) = (
        each for each in comparisons if (each["metric"], each["group"]) == ("pale_fraction", "Calm tissue")
    )
    values = np.array([float(row["pale_fraction"]) for row in heldout if row["category"] == "calm"])
    reach = 2 * values.std(ddof=1)
    assert (calm["real"]["low"], calm["real"]["high"]) == pytest.approx(
        (values.mean() - reach, values.mean() + reach), abs=1e-4
    )
    assert (calm["images"], calm["below"], calm["above"]) == (2, 0, 1)
    # The relaxed bound is the palest held-out field's own value.
    numbers = {float(number) for number in re.findall(r"\d+\.\d+", files["contents.json"].decode())}
    assert values.max() not in numbers


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 20).map(Decimal), min_size=1, max_size=3), max_size=8))
def test_a_real_range_takes_five_patients_who_differ_and_each_weighs_the_same(patients):
    metric = catalog.find_metric("detail")[1]
    spread = real_spread(patients, metric)
    assert (spread is None) == (len({sum(values) / len(values) for values in patients}) < 5)
    if spread:
        repeated = real_spread([patients[0] * 5, *patients[1:]], metric)
        assert (repeated.low, repeated.high) == (spread.low, spread.high)


def test_the_card_names_nothing_of_the_project(files, signed):
    text = b"\n".join(files[name] for name in CARD_FILES).decode()
    private = r"calm-\d|inflamed-\d|sketch|quilt|S\d\dx|real/|made/|paler|trial|throwaway|anonym|Not chosen"
    assert re.findall(private, text, flags=re.IGNORECASE) == []


def test_peoples_words_stay_text_and_the_page_needs_nothing_else(files):
    for page in (
        files["card.html"].decode().replace("<wbr>", ""),
        MarkdownIt("commonmark").render(files["README.md"].decode()),
    ):
        assert (
            "&lt;script&gt;alert(1)&lt;/script&gt; ![x](http://example.test/x.png) **bold** | {{ 7 }}" in page
        )
        assert re.findall(r"<(?:script|img|link|iframe|b|i)\b|url\(", page) == []
        links = {link for link in re.findall(r'href="([^"]*)"', page) if not link.startswith("#")}
        assert links == {name for name in files if name.endswith(".png")}


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ({"method": "The quilt model."}, "`package.card.method` holds 'quilt', an arm's name"),
        ({"title": "From S01x"}, "`package.card.title` holds 'S01x', a slide's id"),
        ({"not_for": "Ask throwaway."}, "`package.card.not_for` holds 'throwaway', a signer"),
        ({"intended_use": "See /srv/slides/a.svs"}, "`package.card.intended_use` holds a path"),
        ({"captions": {"calm-0": "Like inflamed-3."}}, "'inflamed-3', a candidate's id"),
        ({"captions": {"calm-0": "Biopsy of 14 March 2026"}}, "the column `caption`, holds a date"),
    ],
)
def test_the_authors_words_are_scanned(built, lock, words, found):
    assert leak_warnings(Project(built[0]), lock) == []
    assert found in " ".join(leak_warnings(Project(built[0]), with_card(lock, **words)))


def test_a_method_may_give_numbers_and_name_the_model_that_it_credits(lock):
    contents = contents_of(with_card(lock, method="Seeded test patterns of 256 px, after 1000 steps."))
    harmless = [
        ("256", IdentifierKind.CANDIDATE),
        ("1000", IdentifierKind.SLIDE),
        ("seeded", IdentifierKind.ARM),
    ]
    assert list(leaks(contents, harmless)) == []
    assert len(list(leaks(contents, [("1000", IdentifierKind.PRIVATE)]))) == 1


def test_a_swaps_reason_is_scanned_since_the_card_quotes_it(built, lock):
    first, swapped, *others = lock.finals
    swapped = swapped.model_copy(
        update={"swap": swapped.swap.model_copy(update={"reason": "calm-1 was dull."})}
    )
    found = leak_warnings(Project(built[0]), lock.model_copy(update={"finals": [first, swapped, *others]}))
    assert "a `reason` in `swaps`, which the card gives, holds 'calm-1'" in found[0]


@pytest.mark.parametrize(
    ("package", "problem"),
    [
        ({"card": CARD | {"captions": {"calm-O": "A slip."}}}, "no candidate has the id 'calm-O'"),
        ({"card": CARD | {"captions": {"calm-0": "Calm."}}, "columns": {"file": "file"}}, "`card.captions`"),
        ({"card": CARD, "bag": {"date": "2027-03-01", "licence": "MIT"}}, "different licences"),
        ({"card": {"title": "Only this"}}, "'method' is missing"),
    ],
)
def test_a_card_that_cannot_be_written_is_refused(built, tmp_path, package, problem):
    manifest = copy_of(built[0], tmp_path)
    edit_manifest(manifest, lambda data: data.update(package=package))
    result = run("build", manifest)
    assert (result.code, problem in " ".join(result.text.split())) == (2, True), result.text


def test_a_blind_card_says_nothing_of_single_images_or_categories(signed, tmp_path):
    manifest = copy_of(signed[0], tmp_path)
    edit_manifest(manifest, lambda data: data.update(package={"card": CARD, "columns": {"file": "file"}}))
    lock = build(manifest).lock
    contents = contents_of(lock, review_gates(Project(manifest), lock.manifest, lock).review)
    texts = shipment_of(contents).texts
    assert [list(image.model_dump(exclude_defaults=True)) for image in contents.images] == [["sha256"]] * 4
    assert texts["card.csv"].decode().splitlines()[0] == "file"
    assert re.findall(r"(?i)calm|inflamed|By the table", b"".join(texts.values()).decode()) == []
    assert "image_" not in texts["README.md"].decode()
    assert "goblet" in sections(texts)["Comprehension"]


def test_the_package_gates_wait_for_those_of_the_images(built, tmp_path):
    manifest, key = copy_of(built[0], tmp_path / "project"), built[1]
    assert "A draft." in (manifest.parent / "build/study/card/card.html").read_text(encoding="utf-8")
    sign_gates(manifest, key, IMAGE_GATES[1:])
    waiting = ["The card states how the images were reviewed, so this waits for clinical-review."]
    page = write_review(manifest, tmp_path / "review", gates=PACKAGE_GATES)
    assert page.not_ready == dict.fromkeys(PACKAGE_GATES, waiting)
    code, shown = sign_at_terminal(manifest, "submission-rights", key)
    assert (code, waiting[0] in shown) == (1, True)
    # Even an approval that came by another way does not outlast the missing ones.
    sign_gates(manifest, key, ["submission-rights"])
    assert gate_states(manifest)["submission-rights"].state == "open"
    sign_gates(manifest, key, ["clinical-review"])
    assert gate_states(manifest)["submission-rights"].state == "stale"


def test_a_new_reservation_reopens_the_package_gates_and_changes_no_build(signed, package, tmp_path):
    manifest, key = copy_of(signed[0], tmp_path / "project"), signed[1]
    assert all(change.still_holds for change in diff(manifest, manifest).signatures)
    before = snapshot(manifest.parent / "build"), Project(manifest).lock.read_bytes()
    sign_gates(manifest, key, ["clinical-review"], slots=[1], reservation="The nuclei are small.")
    states = {name: state.state for name, state in gate_states(manifest).items()}
    assert states == dict.fromkeys(IMAGE_GATES, "signed") | dict.fromkeys(PACKAGE_GATES, "stale")
    assert [
        change.gate for change in diff(manifest, manifest).signatures if not change.still_holds
    ] == PACKAGE_GATES
    assert run("package", manifest, "-o", tmp_path / "entry.zip").code == 3
    assert "card.html" in [fault.path for fault in verify_package(package, manifest, depth="quick").faults]
    build(manifest)
    assert (snapshot(manifest.parent / "build"), Project(manifest).lock.read_bytes()) == before
    write_review(manifest, tmp_path / "review", gates=["submission-rights"])
    assert "The nuclei are small." in (tmp_path / "review/card/card.html").read_text(encoding="utf-8")


def test_a_reservation_that_names_a_slide_stops_the_rights_gate(signed, tmp_path):
    manifest = copy_of(signed[0], tmp_path / "project")
    sign_gates(manifest, signed[1], ["clinical-review"], slots=[1], reservation="Looks like S02x.")
    page = write_review(manifest, tmp_path / "review", gates=["submission-rights"])
    assert "'S02x', a slide's id" in page.not_ready["submission-rights"][0]


def test_a_key_that_has_expired_since_gives_one_card_for_release_and_audit(signed, tmp_path):
    manifest, key = copy_of(signed[0], tmp_path / "project"), signed[1]
    approve_with_an_expired_key(manifest, tmp_path)
    sign_gates(manifest, key, PACKAGE_GATES)
    for at, approvals in (("now", 1), ("recorded", 2)):
        states = gate_states(manifest, at)
        assert len(states["clinical-review"].approvers) == approvals
        assert {state.state for state in states.values()} == {"signed"}


def test_the_reservation_of_a_key_that_has_expired_since_is_scanned(signed, tmp_path):
    manifest = copy_of(signed[0], tmp_path / "project")
    approve_with_an_expired_key(manifest, tmp_path, reservation="Looks like S02x.")
    sign_gates(manifest, signed[1], PACKAGE_GATES)
    page = write_review(manifest, tmp_path / "review", gates=["package-authority"])
    assert "'S02x', a slide's id" in page.not_ready["package-authority"][0]


def test_a_limit_on_size_holds_for_the_card_with_its_review(signed, package, tmp_path):
    manifest, size = copy_of(signed[0], tmp_path / "project"), package.stat().st_size
    edit_manifest(manifest, lambda data: data["package"].update(max_megabytes=(size - 1) / 1e6))
    assert build(manifest).lock.faults == []
    result = run("package", manifest, "-o", tmp_path / "entry.zip")
    assert (result.code, f"{size:,} bytes" in result.text) == (1, True)
    assert not (tmp_path / "entry.zip").exists()


def test_a_stored_contents_json_gives_the_card_that_it_gave():
    """Signatures bind these bytes. After a release, a change of wording or style needs a new format."""
    stored = PackageContents.model_validate_json(Path(__file__).with_name("card_contents.json").read_bytes())
    digests = shipment_of(stored).digests
    assert {name: digests[name][:16] for name in CARD_FILES} == {
        "README.md": "d1c2200dcc0b1952",
        "card.html": "25c9473df97df018",
        "card.csv": "1c9b59659390b34b",
        "croissant.json": "7770bcf012867856",
        "contents.json": "6c034bfbf634d7d9",
    }


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda review: {"reservations": []}, "leaves out a reservation at disease-truth"),
        (
            lambda review: {"gates": [gate.model_copy(update={"signers": 3}) for gate in review.gates]},
            "other gates, questions or numbers of signers",
        ),
    ],
)
def test_a_released_card_cannot_flatter_the_review(signed, tmp_path, monkeypatch, change, problem):
    manifest, key = copy_of(signed[0], tmp_path), signed[1]
    project = Project(manifest)
    lock, audit = read_lock(project), verify_project(manifest, depth="quick")
    flattering = audit.gates.review.model_copy(update=change(audit.gates.review))
    monkeypatch.setattr("sgh_build.gates.state._review_of", lambda *arguments: flattering)
    sign_gates(manifest, key, PACKAGE_GATES)
    (tmp_path / "receipt").write_bytes(receipt_of(project, lock, audit))
    with preview(project, lock, flattering) as folder:
        [fault] = verify_package(folder, receipt=tmp_path / "receipt").faults
    assert problem in fault.problem


def test_the_zip_the_project_and_the_receipt_agree(signed, package, files):
    check = verify_package(package, signed[0], receipt=package.with_suffix(".receipt.json"), depth="quick")
    assert (check.faults, check.passed) == ([], True)
    project = Project(signed[0])
    assert (
        package_digests(project, read_lock(project))
        == shipment_of(PackageContents.model_validate_json(files["contents.json"])).digests
    )


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        *((name, b"No goblet", b"Each goblet") for name in CARD_FILES),
        ("contents.json", b'"remarks": []', b'"remarks": [99]'),
        ("contents.json", b'"metric": "detail"', b'"metric": "unheard_of"'),
    ],
)
def test_an_edited_card_fails_even_with_its_sums_redone(files, tmp_path, name, old, new):
    edited = files | {name: files[name].replace(old, new)}
    before, after = (sha256(each[name]).hexdigest().encode() for each in (files, edited))
    edited["SHA256SUMS"] = files["SHA256SUMS"].replace(before, after)
    with (tmp_path / "edited.zip").open("wb") as handle:
        write_zip(handle, edited, edited.get)
    assert {fault.path for fault in verify_package(tmp_path / "edited.zip").faults} & set(CARD_FILES)


def test_an_audit_finds_a_figure_of_the_card_that_was_changed_in_the_lock(built, tmp_path):
    manifest = copy_of(built[0], tmp_path)
    lock = json.loads(Project(manifest).lock.read_text(encoding="utf-8"))
    lock["card"]["candidates"] = 4
    Project(manifest).lock.write_text(json.dumps(lock))
    result = run("verify", manifest, "--json")
    assert (result.code, "card.candidates" in result.text) == (1, True)


def test_a_large_card_stays_short_and_leads_with_reservations(files):
    contents = json.loads(files["contents.json"])
    reserved = next(image for image in contents["images"] if image["notes"]["caption"] == "By the table.")
    plain = next(image for image in contents["images"] if not image["notes"]["remarks"])
    contents["images"] = [plain] * 1999 + [reserved]
    texts = shipment_of(PackageContents.model_validate(contents)).texts
    entries = [name for name in sections(texts, "###") if name.endswith(".png")]
    assert (len(entries), entries[0]) == (30, "images/image_2000.png")
    assert len(rows_of(texts["card.csv"])) == 2000
    assert len(texts["card.html"]) + len(texts["croissant.json"]) < 150_000


@pytest.fixture(params=["images/image_{n:03}.png", "{category}/{category}_{n}.png"])
def unpacked(request, files, tmp_path):
    """The package's folder under some names, and each image's label by its pixels."""
    original = PackageContents.model_validate_json(files["contents.json"])
    data = json.loads(files["contents.json"]) | {"names": request.param}
    for image in data["images"] if "{category}" in request.param else ():
        image["category"] = image["label"].split()[0].lower()
    contents = PackageContents.model_validate(data)
    images = {new: files[old] for old, new in zip(original.named_images, contents.named_images, strict=True)}
    for name, content in {**images, **shipment_of(contents).texts}.items():
        (tmp_path / "unpacked" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "unpacked" / name).write_bytes(content)
    labels = {
        load(io.BytesIO(files[name])).tobytes(): row["label"]
        for name, row in rows_of(files["metadata.csv"]).items()
    }
    return tmp_path / "unpacked", labels


@pytest.mark.filterwarnings("ignore:ConjunctiveGraph is deprecated")
def test_mlcroissant_validates_and_loads_it(unpacked, monkeypatch, tmp_path):
    monkeypatch.setenv("CROISSANT_CACHE", str(tmp_path / "cache"))
    mlcroissant = pytest.importorskip("mlcroissant")
    folder, labels = unpacked
    dataset = mlcroissant.Dataset(folder / "croissant.json")
    records = list(dataset.records("images"))
    assert (dataset.metadata.name, dataset.metadata.issues.errors) == (CARD["title"], set())
    found = {
        np.asarray(record["images/image"]).tobytes(): record["images/label"].decode() for record in records
    }
    assert found == labels
    assert sum(RESERVATION.encode() in (record["images/reservations"] or b"") for record in records) == 1
    assert all(0.1 < record["images/pale_fraction"] < 0.5 for record in records)


def test_imagefolder_loads_it_with_its_labels(unpacked, monkeypatch, tmp_path):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder, labels = unpacked
    loaded = datasets.load_dataset("imagefolder", data_dir=str(folder), cache_dir=str(tmp_path / "cache"))
    assert list(loaded) == ["train"]
    assert {np.asarray(row["image"]).tobytes(): row["label"] for row in loaded["train"]} == labels
