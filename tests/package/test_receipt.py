"""The recipient, who has a zip, its receipt and the signers' public keys, and nothing else."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

from sgh_build.base.files.checksums import digest_json
from sgh_build.base.files.png import pixel_digest
from sgh_build.gates.definition import AUTHORITY, BUILT_IN_GATES, CLINICAL, DISEASE, RIGHTS
from sgh_build.package.writing import write_package
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.encoding import shipped_files
from sgh_build.study.shipping.files import shipment_of
from tests.gates import originals
from tests.package.test_check import FIRST, SECOND, files_of, in_two_chunks, made_consistent, packed
from tests.projects import Run, load, read_table, snapshot
from tests.signing import add_signer, make_key, raw_signature, sign_gates

ROOT = Path(__file__).resolve().parents[2]
ZIP, RECEIPT, KEYS = "submission.zip", "submission.receipt.json", "my_signers"
CHECK = ["verify", ZIP, "--receipt", RECEIPT, "--signers", KEYS]
IMAGE_GATES = BUILT_IN_GATES[:4]
NOTE, RESERVATION = "Much like the Mercer biopsy", "No goblet cell is identifiable: µ <b>[red]"


def sha256(data):
    return hashlib.sha256(data if isinstance(data, bytes) else data.encode()).hexdigest()


def entry_in(folder):
    return {
        "statement": (folder / "statement.json").read_text(encoding="utf-8"),
        "signature": (folder / "statement.json.sig").read_text(),
    }


@dataclass
class Sent:
    manifest: Path
    folder: Path
    names: dict
    """The image's name in the zip, by slot."""
    keys: dict
    later: list
    """An approval and a release of the same files, signed after this release."""


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """Ana approved the images, slot 1 with a reservation. Bob signed for the package."""
    folder = tmp_path_factory.mktemp("sent")
    manifest = originals.copy(originals.built(tmp_path_factory.getbasetemp()), folder)
    keys = {name: make_key(folder / "keys", f"{name}@lab.example") for name in ("ana", "bob", "eve")}
    add_signer(manifest, keys["ana"], IMAGE_GATES)
    add_signer(manifest, keys["bob"], [RIGHTS, AUTHORITY])
    sign_gates(manifest, keys["ana"], [CLINICAL], slots=[2], decision="reject", note=NOTE)
    sign_gates(manifest, keys["ana"], [DISEASE], slots=[1], reservation="It resembles slide S00x")
    sign_gates(manifest, keys["ana"], IMAGE_GATES, note=NOTE)
    sign_gates(manifest, keys["ana"], [DISEASE], slots=[1], reservation=RESERVATION)
    sign_gates(manifest, keys["bob"], [RIGHTS, AUTHORITY], note=NOTE)
    written = write_package(manifest, folder / "post" / ZIP)
    ana, bob = (keys[name].public.read_text() for name in ("ana", "bob"))
    only = f"{RIGHTS}@sgh-build,{AUTHORITY}@sgh-build"
    (folder / "post" / KEYS).write_text(f'ana@lab.example {ana}bob@lab.example namespaces="{only}" {bob}')
    names = {
        final["slot"]: name for name, final in json.loads(Path(written.name_map).read_text())["names"].items()
    }
    later = [
        *sign_gates(manifest, keys["ana"], [CLINICAL], slots=[1]),
        *sign_gates(manifest, keys["bob"], [AUTHORITY]),
    ]
    return Sent(manifest, folder / "post", names, keys, [entry_in(path) for path in later])


@pytest.fixture(scope="module")
def core_install():
    command = [sys.executable, Path(__file__).with_name("recipient.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


class Inbox:
    """A folder with just what was sent, and ways to tamper with it."""

    def __init__(self, sent, folder, process):
        self.sent, self.process = sent, process
        self.folder = shutil.copytree(sent.folder, folder)
        self.files = files_of(self.folder / ZIP)
        self.receipt = json.loads((self.folder / RECEIPT).read_bytes())
        self.entries = self.receipt["statements"]

    def run(self, *arguments):
        (self.folder / RECEIPT).write_text(json.dumps(self.receipt))
        print(json.dumps([str(self.folder), arguments]), file=self.process.stdin, flush=True)
        return Run(*json.loads(self.process.stdout.readline()))

    def pack(self, files, without=()):
        self.files = {name: data for name, data in (self.files | files).items() if name not in without}
        packed(self.files, self.folder / ZIP)

    def forge(self, files=None, change=lambda contents: None):
        """Change the package, and redo every sum and text."""
        self.pack(made_consistent(self.files | (files or {}), change))

    def real_field(self):
        encoding = shipped_files(PackageContents.model_validate_json(self.files["contents.json"]))[FIRST]
        return encoding.encode(load(self.sent.manifest.parent / "real" / "calm-0.png"))

    def at(self, gate):
        return [entry for entry in self.entries if f'"gate": "{gate}"' in entry["statement"]]

    def with_reservation(self):
        return next(entry for entry in self.entries if "goblet" in entry["statement"])

    def drop(self, *entries):
        for entry in entries:
            self.entries.remove(entry)

    def edit(self, entry, change, signer=None):
        """Change a statement. With a `signer`, their key signs it anew."""
        statement = json.loads(entry["statement"])
        change(statement)
        entry["statement"] = json.dumps(statement, indent=2)
        if signer:
            gate = statement["predicate"]["asked"]["gate"]
            entry["signature"] = raw_signature(
                entry["statement"].encode(), self.sent.keys[signer], gate
            ).decode()

    def release_again(self, change=lambda release: None, signer="bob"):
        """Sign the package's gates for the files and statements as they now are."""
        subject = [{"name": name, "digest": {"sha256": sha256(data)}} for name, data in self.files.items()]
        for entry in self.at(RIGHTS):
            self.edit(entry, lambda statement: statement.update(subject=subject), signer)

        def update(statement):
            statement["subject"], release = subject, statement["predicate"]["release"]
            release["rests_on"] = [sha256(entry["statement"]) for entry in self.entries[1:]]
            change(release)

        self.edit(self.entries[0], update, signer)

    def edit_keys(self, old, new):
        text = (self.folder / KEYS).read_text()
        assert old in text
        (self.folder / KEYS).write_text(text.replace(old, new))

    def public(self, name):
        return self.sent.keys[name].public.read_text().split()[1]


@pytest.fixture
def inbox(sent, tmp_path, core_install):
    return Inbox(sent, tmp_path / "inbox", core_install)


def test_the_recipient_learns_who_approved_what(inbox, sent):
    assert sorted(snapshot(inbox.folder)) == [KEYS, RECEIPT, ZIP]
    jsonschema.validate(inbox.receipt, json.loads((ROOT / "schemas/receipt.schema.json").read_text()))
    result = inbox.run(*CHECK, "--json")
    assert (result.code, result.json["authenticated"]) == (0, True), result.text
    report, images = result.json["receipt"], sorted(sent.names.values())
    ana, bob = (
        {"name": sent.keys[who].name, "fingerprint": sent.keys[who].fingerprint} for who in ("ana", "bob")
    )
    approved = {
        gate["name"]: [(one["signer"], one["images"]) for one in gate["approvers"]]
        for gate in report["gates"]
    }
    assert approved == {
        gate: [(ana, images) if gate in IMAGE_GATES else (bob, [])] for gate in BUILT_IN_GATES
    }
    assert report["reservations"] == [
        {"gate": DISEASE, "signer": ana["name"], "images": [sent.names[1]], "text": RESERVATION}
    ]
    assert (report["released_by"], report["checks_allowed"], report["audit"]["depth"]) == (
        [bob],
        "none",
        "default",
    )
    shown = inbox.run(*CHECK).out
    assert f"for {sent.names[1]}: {RESERVATION}" in shown
    assert "The author's claim, which nobody signed\n  An audit" in shown
    assert shown.splitlines()[-1].startswith("Passed, by your list of keys")


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [(CHECK[:2], "consistent, and not authenticated"), (CHECK[:4], "the keys are the author's own claim")],
)
def test_without_the_recipients_keys_nothing_is_said_to_pass(inbox, arguments, verdict):
    result = inbox.run(*arguments)
    assert (result.code, verdict in result.out.splitlines()[-1], "Passed" in result.out) == (0, True, False)
    assert inbox.run(*arguments, "--json").json["authenticated"] is False


def relabel(contents):
    contents["images"][0]["label"] = "Carcinoma"


def by_an_impostor(inbox):
    inbox.receipt["keys"] = [
        line.replace(inbox.public("bob"), inbox.public("eve")) for line in inbox.receipt["keys"]
    ]
    inbox.release_again(signer="eve")


def predicate(**changes):
    return lambda statement: statement["predicate"].update(changes)


def asked(**changes):
    return lambda statement: statement["predicate"]["asked"].update(changes)


def then_released(tamper, change=lambda release: None):
    """The authority's own key signs for the result, so only the other statements can tell."""
    return lambda inbox: (tamper(inbox), inbox.release_again(change))


def gate_terms(gate, **terms):
    return then_released(lambda inbox: None, lambda release: release["gates"][gate].update(terms))


def as_version_1(inbox):
    """Texts of the first version are taken as they are, so the table can say anything."""
    contents = json.loads(inbox.files["contents.json"]) | {"schema": "sgh-build/package/1"}
    stored = {
        "contents.json": json.dumps(contents).encode(),
        "metadata.csv": inbox.files["metadata.csv"].replace(b"Calm", b"Carcinoma"),
    }
    inbox.pack(dict(shipment_of(PackageContents.model_validate(contents), stored).texts))


def vouch(inbox, gates, **terms):
    """Put the authority's word in the place of these gates' statements."""
    images = [name for name in inbox.files if name.endswith(".png")]
    digests = [pixel_digest(load(io.BytesIO(inbox.files[name]))) for name in images]

    def change(release):
        for gate in gates:
            release["gates"][gate].update(terms)
            release["vouches_for"] += [{"gate": gate, "pixels": one, "reservation": ""} for one in digests]

    inbox.drop(*(entry for gate in gates for entry in inbox.at(gate)))
    inbox.release_again(change)


RELEASED, LACKS = "not what was released", "needs the approval of"
TAMPERING = {
    "a real field, with the sums redone": (
        lambda i: i.forge({FIRST: i.real_field()}),
        f"{FIRST}: {RELEASED}",
    ),
    "two images exchanged": (
        lambda i: i.forge({FIRST: i.files[SECOND], SECOND: i.files[FIRST]}),
        f"{SECOND}: {RELEASED}",
    ),
    "an image encoded anew": (
        lambda i: i.forge({FIRST: in_two_chunks(i.files[FIRST])}),
        f"{FIRST}: {RELEASED}",
    ),
    "every image encoded anew": (
        lambda i: i.forge({name: in_two_chunks(i.files[name]) for name in i.sent.names.values()}),
        "it is for another package",
    ),
    "a label": (lambda i: i.forge(change=relabel), f"metadata.csv: {RELEASED}"),
    "the disclosure": (lambda i: i.pack({"DISCLOSURE.txt": b"All is well."}), "DISCLOSURE.txt: changed"),
    "the credits, with the sums redone": (
        lambda i: i.forge(change=lambda contents: contents.update(credits=[])),
        f"ATTRIBUTION.txt: {RELEASED}",
    ),
    "an added file": (lambda i: i.pack({"images/more.png": i.real_field()}), "images/more.png: extra"),
    "a file added as clutter": (
        lambda i: i.pack({"__MACOSX/a.png": i.real_field()}),
        "added after packaging",
    ),
    "a dropped image": (lambda i: i.pack({}, without=[FIRST]), f"{FIRST}: missing"),
    "dropped contents": (lambda i: i.pack({}, without=["contents.json"]), "contents.json: missing"),
    "bytes before the zip": (
        lambda i: (i.folder / ZIP).write_bytes(b"by Jo" + (i.folder / ZIP).read_bytes()),
        "holds other bytes too",
    ),
    "a dropped gate": (lambda i: i.drop(*i.at(CLINICAL)), "lacks 4 statements"),
    "dropped rights": (lambda i: i.drop(*i.at(RIGHTS)), f"{RIGHTS} {LACKS}"),
    "a dropped reservation": (lambda i: i.drop(i.with_reservation()), "lacks 1 statement"),
    "a dropped release": (lambda i: i.drop(i.entries[0]), "no valid statement at package-authority"),
    "no statement": (lambda i: i.entries.clear(), "no valid statement at package-authority"),
    "an erased reservation": (
        lambda i: i.edit(i.with_reservation(), predicate(reservation="")),
        "bad signature",
    ),
    "another's name": (lambda i: i.edit(i.entries[0], predicate(signer="ana@lab.example")), "bad signature"),
    "a moved signature": (
        lambda i: i.entries[1].update(signature=i.entries[2]["signature"]),
        "bad signature",
    ),
    "a cut signature": (
        lambda i: i.entries[1].update(signature=i.entries[1]["signature"][:99]),
        "bad signature",
    ),
    "no JSON": (lambda i: i.entries[1].update(statement="approved"), "not a statement"),
    "a statement twice": (lambda i: i.entries.append(i.entries[1]), "there twice"),
    "an approval of another release": (lambda i: i.entries.append(i.sent.later[0]), "of another release"),
    "a second release": (lambda i: i.entries.append(i.sent.later[1]), "of another release"),
    "the release of other approvals": (lambda i: i.entries[0].update(i.sent.later[1]), "of another release"),
    "an impostor's key in the receipt": (by_an_impostor, "bob@lab.example is not listed"),
    "a signer that the list lacks": (lambda i: i.edit_keys("ana@", "#ana@"), "ana@lab.example is not listed"),
    "another key in the list": (lambda i: i.edit_keys(i.public("ana"), i.public("eve")), "is not listed"),
    "a key of another gate": (
        lambda i: i.edit_keys(f",{AUTHORITY}@sgh-build", ""),
        f"not listed for {AUTHORITY}",
    ),
    "an expired key": (lambda i: i.edit_keys("namespaces", 'valid-before="20200101Z",namespaces'), "expired"),
    "a released real field": (
        then_released(lambda i: i.forge({FIRST: i.real_field()})),
        f"{CLINICAL} {LACKS} 1 person, and lacks it for {FIRST}.",
    ),
    "a released label": (then_released(lambda i: i.forge(change=relabel)), f"lacks it for {FIRST}."),
    "a release without one approval": (
        then_released(lambda i: i.drop(i.at(DISEASE)[0])),
        f"{DISEASE} {LACKS}",
    ),
    "a release without a gate": (
        then_released(lambda i: i.drop(*i.at(DISEASE)), lambda release: release["gates"].pop(DISEASE)),
        f"leaves out {DISEASE}",
    ),
    "a release that asks nobody": (
        then_released(
            lambda i: i.drop(*i.at(DISEASE)), lambda release: release["gates"][DISEASE].update(signers=0)
        ),
        f"{DISEASE} {LACKS}",
    ),
    "a released rejection": (
        then_released(lambda i: i.edit(i.at(CLINICAL)[0], predicate(decision="reject"), "ana")),
        "it is no approval",
    ),
    "an approval at another scale": (
        then_released(lambda i: i.edit(i.at(CLINICAL)[0], asked(um_per_px=0.25), "ana")),
        f"{CLINICAL} {LACKS}",
    ),
    "an answer to another question": (gate_terms(CLINICAL, question="Is it real?"), f"{CLINICAL} {LACKS}"),
    "a released table of version 1": (then_released(as_version_1), "version 1 never has one"),
    "rights that are only vouched for": (lambda i: vouch(i, [RIGHTS], signed_for="image"), "it never is"),
    "too few people": (gate_terms(CLINICAL, signers=2), "2 different people"),
    "one person where two must differ": (
        gate_terms(AUTHORITY, different_from=[RIGHTS]),
        f"{AUTHORITY} {LACKS}",
    ),
}


@pytest.mark.parametrize("case", TAMPERING)
def test_tampering_fails_and_is_named(inbox, case):
    tamper, fault = TAMPERING[case]
    tamper(inbox)
    result = inbox.run(*CHECK)
    assert (result.code, fault in result.out) == (1, True), result.text
    assert result.out.splitlines()[-1].startswith("Failed")


def a_real_field_on_the_authoritys_word(inbox):
    inbox.forge({FIRST: inbox.real_field()})
    vouch(inbox, IMAGE_GATES)


def a_label_on_the_authoritys_word(inbox):
    for entry in (entry for gate in IMAGE_GATES for entry in inbox.at(gate)):
        inbox.edit(entry, asked(label=None), "ana")
    inbox.forge(change=relabel)
    inbox.release_again()


@pytest.mark.parametrize("tamper", [a_real_field_on_the_authoritys_word, a_label_on_the_authoritys_word])
def test_the_authoritys_word_alone_authenticates_no_image(inbox, tamper):
    tamper(inbox)
    result = inbox.run(*CHECK, "--json")
    assert (result.code, result.json["authenticated"], result.json["faults"]) == (4, False, []), result.text
    assert FIRST in result.json["unchecked"][0]
    assert result.json["summary"].startswith("Incomplete")


def test_a_gate_that_nobody_signed_is_not_counted_as_signed(inbox):
    terms = {"signed_for": "package", "question": "Consent?", "signers": 0, "different_from": []}
    inbox.release_again(lambda release: release["gates"].update(ethics=terms))
    shown = inbox.run(*CHECK).out
    assert ("all 6 gates are signed" in shown, "ethics" in shown) == (True, False)


def test_signing_again_without_a_change_is_no_tampering(inbox):
    inbox.release_again()
    assert inbox.run(*CHECK).code == 0


def test_an_impostors_receipt_is_only_as_good_as_its_own_keys(inbox):
    by_an_impostor(inbox)
    result = inbox.run(*CHECK[:4], "--json")
    assert (result.json["faults"], result.json["authenticated"]) == ([], False)


def zip_as_finder(inbox):
    with zipfile.ZipFile(inbox.folder / ZIP, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sent/", "")
        archive.writestr("__MACOSX/sent/._contents.json", "x")
        for name, data in inbox.files.items():
            archive.writestr(f"sent/{name}", data)


def test_a_zip_that_was_packed_again_says_whether_its_files_are_intact(inbox):
    zip_as_finder(inbox)
    for arguments, how in ((CHECK[:2], "agree with their sums"), (CHECK, "are those that were signed")):
        result = inbox.run(*arguments, "--json")
        [fault] = result.json["faults"]
        assert "packed again: its files lie inside the folder sent/" in fault["problem"]
        assert re.search(f"Its files are intact: .* {how}", result.json["summary"])
    inbox.files[FIRST] = inbox.files[SECOND]
    zip_as_finder(inbox)
    assert "its files are not intact" in inbox.run(*CHECK).out


@pytest.mark.parametrize("place", ["unpacked", "unpacked/submission"])
def test_an_unpacked_folder_is_checked_like_the_zip(inbox, place):
    folder, arguments = inbox.folder / place, ["verify", "unpacked", *CHECK[2:]]
    shutil.unpack_archive(inbox.folder / ZIP, folder)
    (folder / ".DS_Store").write_bytes(b"x")
    result = inbox.run(*arguments)
    assert (result.code, ".DS_Store" in result.out, "Passed" in result.out) == (0, True, True), result.text
    (folder / FIRST).write_bytes(inbox.real_field())
    (inbox.folder / "unpacked" / "notes.txt").write_text("x")
    faults = inbox.run(*arguments, "--json").json["faults"]
    assert {fault["path"] for fault in faults} == {FIRST, "notes.txt"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["verify", RECEIPT], "Name the package first"),
        (["verify", "."], "no unpacked package"),
        (["verify", ZIP, "--signers", KEYS], "needs --receipt"),
        (["verify", ZIP, "--receipt", KEYS], "is no receipt"),
        (["verify", ZIP, "--receipt", RECEIPT, "--signers", "none"], "no such file"),
    ],
)
def test_a_slip_is_refused_by_its_cause(inbox, arguments, cause):
    result = inbox.run(*arguments)
    assert (result.code, cause in result.err) == (2, True), result.text


def test_the_manuals_lines_check_the_release_with_ssh_keygen(inbox):
    manual = (ROOT / "docs/how-to/receive.md").read_text(encoding="utf-8")
    assert f"    sgh-build {' '.join(CHECK)}\n" in manual
    unpack, check = (
        re.search(rf"^    ({tool} (.*\\\n)*.*)", manual, re.M)[1] for tool in ("python3", "ssh-keygen")
    )

    def shell(line):
        return subprocess.run(["sh", "-c", line], cwd=inbox.folder, capture_output=True).returncode

    assert (shell(unpack), shell(check)) == (0, 0)
    release = json.loads((inbox.folder / "statement").read_bytes())
    signed = {subject["name"]: subject["digest"]["sha256"] for subject in release["subject"]}
    assert signed == {name: sha256(data) for name, data in inbox.files.items()}
    assert release["predicate"]["release"]["rests_on"] == [
        sha256(entry["statement"]) for entry in inbox.entries[1:]
    ]
    (inbox.folder / "image.png").write_bytes(inbox.files[inbox.sent.names[1]])
    assert (
        sha256(b"256x256x3\n" + load(inbox.folder / "image.png").tobytes())
        in inbox.with_reservation()["statement"]
    )
    inbox.edit_keys(inbox.public("bob"), inbox.public("eve"))
    assert shell(check) == 255


def test_the_receipt_holds_nothing_private_in_the_clear_or_as_a_digest(sent):
    project, text = sent.manifest.parent, (sent.folder / RECEIPT).read_text(encoding="utf-8")
    rows = [*read_table(project / "references.csv"), *read_table(project / "candidates.csv")]
    words = {row[key] for row in rows for key in ("file", "slide", "id", "arm") if key in row}
    words |= {Path(row["file"]).stem for row in rows}
    words |= {
        NOTE,
        "Mercer",
        "trial",
        "study.yaml",
        "references.csv",
        "candidates.csv",
        str(project),
        "slot-01",
    }
    assert len(words) > 40
    # Base 64 and hex can spell a short word by chance.
    readable = re.sub(r"[A-Za-z0-9+/=]{40,}", "", text).casefold()
    assert [word for word in words if word.casefold() in readable] == []
    forms = [form for word in words for form in (word, f"{word}\n", json.dumps(word))]
    guesses = {
        hashlib.new(name, form.encode()).hexdigest() for form in forms for name in ("sha256", "sha1", "md5")
    }
    guesses |= {digest_json(word) for word in words}
    for row in read_table(project / "references.csv"):
        guesses |= {sha256((project / row["file"]).read_bytes()), pixel_digest(load(project / row["file"]))}
    assert [guess for guess in guesses if guess[:16] in text] == []

    # Every digest is accounted for: a shipped file, its pixels, a shown statement, or a salted annex.
    annexes = [data for name, data in snapshot(project / "gates").items() if name.endswith("annex.json")]
    assert len({json.loads(annex)["salt"] for annex in annexes}) == len(annexes)
    known = {sha256(data) for data in (*files_of(sent.folder / ZIP).values(), *annexes)}
    known |= {pixel_digest(load(path)) for path in (project / "build/study/images").iterdir()}
    known |= {sha256(entry["statement"]) for entry in json.loads(text)["statements"]}
    assert set(re.findall(r"[0-9a-f]{32,}", text)) <= known
    assert not any(json.loads(annex)["salt"] in text for annex in annexes)
