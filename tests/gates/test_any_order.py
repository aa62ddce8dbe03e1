"""Signing, rejecting, swapping, renaming, revoking, restoring and importing, in any order.

The folder, the signatures and the pixels are real, and only the locks are made from values. Beside them a
model records who said what, and what they had been shown. It reads no statement.
"""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from sgh_build.base.errors import CheckFailed
from sgh_build.base.files.png import pixel_digest
from sgh_build.base.project import Project
from sgh_build.gates import review_gates
from sgh_build.gates.definition import BUILT_IN_GATES
from sgh_build.gates.importing import import_file
from sgh_build.gates.rejected_images import keep_rejected_images
from sgh_build.study.records.lock import record_bytes
from tests.gates.locks import final, lock_of, manifest_of
from tests.projects import save, texture, write_yaml
from tests.signing import add_signer, drafts_of, entry_of, make_key, sign_gates, write_answers

CLINICAL, RIGHTS, ETHICS = "clinical-review", "submission-rights", "ethics"
NAMES, PEOPLE = ("heron", "egret"), ("ana", "bob", "cy")
IMAGES = {"first": texture(1, 48, 48), "flipped": texture(1, 48, 48)[::-1], "other": texture(2, 48, 48)}
TISSUE = {"first": 1, "flipped": 1, "other": 2}
OWN_GATE = {ETHICS: {"question": "Covered?", "signed_for": "package"}}

people, gates = st.sampled_from(PEOPLE), st.sampled_from([CLINICAL, RIGHTS, ETHICS])


@dataclass(eq=False)
class Word:
    """One person's answer at one gate."""

    who: str
    gate: str
    approves: bool
    image: str
    shown: list
    """The rejections that were on record when they answered."""
    absent: set
    """The people who had no valid key then."""

    def reaches(self, image):
        """Both names are those of one study, so a package's rejection reaches every build."""
        return self.gate != CLINICAL or TISSUE[self.image] == TISSUE[image]


class Author(RuleBasedStateMachine):
    def __init__(self, listed, keys, releases):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=listed.parent))
        shutil.copytree(listed, self.folder, dirs_exist_ok=True)
        self.keys, self.releases = {who: list(pair) for who, pair in keys.items()}, releases
        self.recorded, self.in_the_post, self.absent = [], [], set()
        self.build("heron", "first", has_ethics=True)
        self.commit()

    @initialize(gate=gates, then_leaves=st.booleans())
    def begin_with_a_rejection(self, gate, then_leaves):
        self.sign("cy", gate, approves=False)
        if then_leaves:
            self.revoke_or_list_anew("cy")

    @rule(name=st.sampled_from(NAMES), image=st.sampled_from(list(IMAGES)), has_ethics=st.booleans())
    def build(self, name, image, has_ethics):
        """A swap, a new name, or a gate that is added or dropped."""
        self.image, self.project = image, Project(self.folder / f"{name}.yaml")
        one = final(1, image)
        shipped = one.image.model_copy(update={"pixel_sha256": pixel_digest(IMAGES[image])})
        lock = lock_of(
            one.model_copy(update={"image": shipped}), name=name, gates=OWN_GATE if has_ethics else {}
        )
        self.lock = lock.model_copy(update={"outputs": {shipped.file: shipped.file_sha256}})
        keep_rejected_images(self.project)
        save(self.project.build / shipped.file, np.ascontiguousarray(IMAGES[image]))
        self.project.lock.write_bytes(record_bytes(self.lock))

    @rule(who=people, gate=gates, approves=st.booleans())
    def sign(self, who, gate, approves):
        decision = "approve" if approves else "reject"
        if who not in self.absent and sign_gates(
            self.project.manifest, self.key(who), [gate], decision=decision
        ):
            self.recorded.append(self.word(who, gate, approves))

    @rule(who=people, gate=gates, approves=st.booleans())
    def answer_on_a_page(self, who, gate, approves):
        key, decision = self.key(who), "approve" if approves else "reject"
        for _, drafted in drafts_of(self.project.manifest, key, [gate], decision=decision):
            file = write_answers(self.folder / f"{drafted.digest}.json", key, [entry_of(key, drafted, gate)])
            self.in_the_post.append((file, self.word(who, gate, approves)))

    @precondition(lambda self: self.in_the_post)
    @rule(place=st.sampled_from([0, -1]))
    def import_a_file(self, place):
        file, word = self.in_the_post.pop(place)
        with suppress(CheckFailed):
            import_file(self.project, self.lock, file)
            self.recorded.append(word)

    @rule(who=people)
    def revoke_or_list_anew(self, who):
        if who not in self.absent:
            with (self.project.gates / "revoked_keys").open("a") as revoked:
                revoked.write(self.key(who).public.read_text())
            self.absent.add(who)
        elif len(self.keys[who]) > 1:
            self.keys[who].pop(0)
            add_signer(self.folder / "heron.yaml", self.key(who))
            self.absent.remove(who)

    @rule()
    def commit(self):
        self.committed = set(self.project.gates.glob("signed/*/*"))

    @rule()
    def restore_the_last_commit(self):
        for folder in set(self.project.gates.glob("signed/*/*")) - self.committed:
            shutil.rmtree(folder)

    @rule(who=people)
    def release(self, who):
        """Someone approves all that is not signed, and the author asks for the package."""
        if who in self.absent:
            return
        waiting = [state.gate.name for state in self.report().gates if state.state != "signed"]
        sign_gates(self.project.manifest, self.key(who), [*waiting, BUILT_IN_GATES[-1]])
        self.recorded += [self.word(who, gate, approves=True) for gate in waiting]
        if self.report().all_signed:
            assert [word for word in self.rejections() if self.stands(word)] == []
            self.releases.append(bool(self.rejections()))

    @invariant()
    def a_standing_rejection_blocks(self):
        """So that no further approval by others could give a package."""
        if standing := {word.gate for word in self.rejections() if self.stands(word)}:
            report = self.report()
            assert report.faults or standing <= {
                state.gate.name for state in report.gates if state.state == "rejected"
            }

    def teardown(self):
        for who in PEOPLE[:2]:
            self.release(who)
        for name, image in product(NAMES, IMAGES):
            self.build(name, image, has_ethics=False)
            self.a_standing_rejection_blocks()

    def stands(self, rejection):
        knowing = [
            word
            for word in self.recorded
            if word.approves and word.gate == rejection.gate and rejection in word.shown
        ]
        others = {word.who for word in knowing if rejection.who in word.absent & self.absent}
        is_lifted = any(word.who == rejection.who for word in knowing) or len(others) >= 2
        return rejection.reaches(self.image) and not is_lifted

    def rejections(self):
        return [word for word in self.recorded if not word.approves]

    def word(self, who, gate, approves):
        return Word(who, gate, approves, self.image, self.rejections(), set(self.absent))

    def key(self, who):
        return self.keys[who][0]

    def report(self):
        return review_gates(self.project, self.lock.manifest, self.lock)


def test_no_order_of_steps_gives_a_package_over_a_standing_rejection(tmp_path):
    listed, releases = tmp_path / "listed", []
    for name in NAMES:
        manifest = manifest_of(name=name, gates=OWN_GATE).model_dump(mode="json", exclude_unset=True)
        write_yaml(listed / f"{name}.yaml", manifest)
    keys = {who: [make_key(tmp_path / "keys", who) for _ in range(2)] for who in PEOPLE}
    for first, _ in keys.values():
        add_signer(listed / "heron.yaml", first)
    run_state_machine_as_test(
        lambda: Author(listed, keys, releases), settings=settings(max_examples=25, stateful_step_count=10)
    )
    assert True in releases, "no rejection was ever lifted or left behind, so little was tested"
