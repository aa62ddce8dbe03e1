"""Labels and credit: what gives a project away is stopped, and honest wording is not."""

import pytest

import sgh_build
from sgh_build.base.project import Project
from sgh_build.package.identifiers import leak_warnings
from tests.gates.locks import lock_of
from tests.projects import edit_manifest, run, save, tables_project, texture, write_table

SLIDES = ["TCGA-CG-4460-01Z-00-DX1", "S24-1187", "Okafor", "normal", "OCELOT", "G2", "1", "2", "3", "2014"]
PATIENTS = ["MRN0048213", "Lindqvist", "unknown", *[""] * 7]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    references = [{"slide": s, "Patient": p} for s, p in zip(SLIDES, PATIENTS, strict=True)]
    project = Project(tables_project(folder, [{"id": "normal"}], references=references))
    project.gates.mkdir()
    key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
    (project.gates / "allowed_signers").write_text(f"brunner@example.test {key}\n")

    def scan(label="Normal", category="normal", attribution="Ours.", licence="MIT", reason="So.", **package):
        lock = lock_of(
            categories={category: {"count": 1, "label": label}},
            arms={"mucosa": {"provenance": "bag"}},
            sources={"ours": {"attribution": attribution, "licence": licence}},
            allow={"twins": {"reason": reason}},
            package={"private_words": ["heron", "Example Hospital"]} | package,
        )
        lock = lock.model_copy(update={"inputs": lock.inputs.model_copy(update={"files": {"r/a.png": None}})})
        return "\n".join(leak_warnings(project, lock)[:-1])

    return scan


ANYWHERE = {
    "tcga_cg_4460": "'TCGA-CG-4460', a patient's id",
    "TCGA-CG4460-11A": "a patient's id",
    "slide S24 1187": "'S24-1187', a slide's id",
    "mrn-0048213": "a patient's id",
    "Lindqvist's biopsy": "a patient's id",
    "Heron2": "'heron', a private word",
    "example-hospital": "a private word",
    "from /data/scans": "a path",
    "D:\\scans": "a path",
    "file:///scans": "a path",
    "after r/a.png": "'r/a.png', a path",
    "Brunner@example.test": "a signer's address",
    "https://example.org/cases/TCGA-CG-4460": "a patient's id",
}


@pytest.mark.parametrize("text", ANYWHERE)
@pytest.mark.parametrize(
    ("place", "key"),
    [
        ("label", "`categories.normal.label`"),
        ("attribution", "`sources.ours.attribution`"),
        ("licence", "`sources.ours.licence`"),
        ("reason", "`allow.twins.reason`"),
    ],
)
def test_an_identifier_is_stopped_with_the_key_to_change(scan, place, key, text):
    printed = scan(**{place: text})
    assert f"{key} holds" in printed
    assert ANYWHERE[text] in printed


DATES = "2026-03-14|2026 03 14|2026/3/4|20260314|202603141205|14.03.2026|3/14/2026|14/03/26|14032026"
WORDED = "14 March 2026|March 14th, 2026|14Mar2026|14-Mar-26|2026 Mar 14|Sept 2026|2026-03-14T09:30"


@pytest.mark.parametrize("date", f"{DATES}|{WORDED}".split("|"))
def test_a_date_is_stopped_in_a_label_and_not_in_credit(scan, date):
    assert "holds a date" in scan(label=f"Biopsy_{date}")
    assert scan(attribution=f"Accessed {date}.") == ""


def test_a_slide_that_is_named_after_someone_is_stopped_in_a_label(scan):
    assert "'Okafor', a slide's id" in scan(label="Okafor, antrum")


@pytest.mark.parametrize(
    "label",
    [
        "Normal",
        "Normal mucosa",
        "Grade 1, 2 or 3 (G2)",
        "Gleason 3+4=7, pattern 3/4/5",
        "CD10/20/30 and CK5/6",
        "ICD-O 8140/3, SNOMED 35917007",
        "Brunner glands of the aortic root",
        "Marginal zone, WHO 2019, may be decalcified",
        "Benign / reactive / unknown",
    ],
)
def test_an_ordinary_label_passes(scan, label):
    assert scan(label=label) == ""


@pytest.mark.parametrize(
    "credit",
    [
        "The Cancer Genome Atlas (TCGA-STAD), https://www.cancer.gov/tcga",
        "Brunner et al., Nature 513, 202–209 (2014), doi:10.1038/s41597-022-01450-y",
        "OCELOT, normal mucosa: https://example.org/~lab/#/data/v1.2?from=/a/b",
        "CC-BY-4.0. Write to data@example.org.",
        "unknown",
    ],
)
def test_honest_credit_passes(scan, credit):
    assert scan(attribution=credit, licence=credit) == ""


def test_only_what_ships_is_scanned(scan):
    leaking = {"label": "Heron", "category": "S24-1187"}
    assert scan(**leaking, columns={"file": "file"}) == ""
    [printed] = scan(**leaking, columns={"file": "file", "class": "category"}).splitlines()
    assert "the name of `categories.S24-1187`" in printed


def test_a_folders_name_as_the_label_is_refused_before_gates_are_spoken_of(tmp_path):
    category = "heron_TCGA-CG-4460_2026-03-14"
    save(tmp_path / f"real/{category}/a.png", texture(1))
    save(tmp_path / f"made/{category}/b.png", texture(2))
    write_table(tmp_path / "slides.csv", [{"file": "a.png", "slide": SLIDES[0]}])
    manifest = sgh_build.init_project(
        tmp_path / "project", tmp_path / "real", tmp_path / "made", 0.5, slides=tmp_path / "slides.csv"
    ).manifest
    edit_manifest(manifest, lambda data: data.update(package={"private_words": ["heron"]}))
    warnings = leak_warnings(Project(manifest), sgh_build.build(manifest).lock)
    result = run("package", manifest, "-o", tmp_path / "out.zip")
    assert (result.code, len(warnings)) == (1, 4)
    for leak in ("'heron', a private word", "'TCGA-CG-4460', a patient's id", "a date"):
        assert f"`categories.{category}.label` holds {leak}" in " ".join(result.err.split())
    assert "gates signed" not in result.err
