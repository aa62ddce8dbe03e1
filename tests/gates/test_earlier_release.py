"""A project that 0.1.0 signed, once the package's texts have changed."""

import json
import shutil
import zipfile
from hashlib import sha256
from pathlib import Path

import pytest

from sgh_build import build
from sgh_build.base.project import Project
from sgh_build.gates import package_digests, review_gates, store
from sgh_build.gates.definition import CLINICAL
from sgh_build.gates.statement import Draft
from sgh_build.study.records.lock import read_lock
from tests.projects import run
from tests.signing import add_signer, make_key, signed_by

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


@pytest.fixture
def project(tmp_path):
    return Project(shutil.copytree(RELEASED, tmp_path / "project") / "study.yaml")


def report_of(project):
    lock = read_lock(project)
    return review_gates(project, lock.manifest, lock)


def test_its_package_is_the_one_that_was_signed(project):
    with zipfile.ZipFile(project.folder / "package.zip") as package:
        held = {name: sha256(package.read(name)).hexdigest() for name in package.namelist()}
    assert package_digests(project, read_lock(project)) == held
    assert report_of(project).all_signed


def test_its_image_signatures_outlast_a_new_build_and_the_package_is_signed_again(project):
    built = build(project.manifest)
    assert [gate.state for gate in built.gates.gates] == ["signed"] * 4 + ["stale"] * 2
    assert not built.gates.faults


def test_its_pending_page_has_no_checksum_and_is_kept_without_being_called_edited(project):
    page = project.pending_gates.read_bytes()
    said = run("build", project.manifest).out
    _, _, copies = said.partition("Replaced, with a copy kept in case they were changed by hand:")
    assert Path(copies.split()[0]).read_bytes() == page


def answer_as_it_did(project, key, decision, after=()):
    """Answers one of its clinical questions anew, in a statement of the first version. Returns the digest."""
    files = RELEASED.glob(f"gates/signed/{CLINICAL}/*/statement.json")
    statement = json.loads(min(files).read_text())
    statement["predicate"] |= {"decision": decision, "note": "A seam.", "signer": key.name, "after": after}
    drafted = Draft(json.dumps(statement).encode(), None)
    store.add_statement(project, CLINICAL, signed_by(key, drafted, CLINICAL))
    return drafted.digest


def test_its_rejection_outlasts_a_new_build_and_its_later_approval_still_lifts_it(project, tmp_path):
    key = make_key(tmp_path / "keys", "ana")
    add_signer(project.manifest, key)
    rejection = answer_as_it_did(project, key, "reject")
    assert report_of(project).gates[0].state == "rejected"
    clinical = build(project.manifest).gates.gates[0]
    assert sorted(item.state for item in clinical.items) == ["rejected", "signed"]
    answer_as_it_did(project, key, "approve", [rejection])
    assert report_of(project).gates[0].state == "signed"


@pytest.mark.parametrize(
    "edit",
    [
        lambda lock: lock["finals"][0]["image"].update(file_sha256="0" * 64),
        lambda lock: lock["finals"].pop(),
        lambda lock: lock["manifest"]["package"].update(names="{n}.png"),
    ],
)
def test_a_lock_with_other_images_must_be_built_again(project, edit):
    lock = json.loads(project.lock.read_bytes())
    edit(lock)
    project.lock.write_text(json.dumps(lock))
    assert package_digests(project, read_lock(project)) == {}
    assert [gate.unsigned for gate in report_of(project).gates[4:]] == [
        ["open: An earlier release made this build. Build again, then sign for the package."]
    ] * 2


def test_a_release_that_was_not_signed_waits_for_a_new_build(project):
    shutil.rmtree(project.gates / "signed" / "package-authority")
    *_, rights, authority = report_of(project).gates
    assert (rights.state, authority.state) == ("signed", "open")
    assert "Build again" in authority.obstacles[0]
