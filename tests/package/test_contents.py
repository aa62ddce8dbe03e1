"""What ships, worked out from a lock."""

import json
from collections import Counter
from itertools import groupby, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from sgh_build.study.manifest import PackageBlock
from sgh_build.study.records.checks import CheckResult
from sgh_build.study.shipping import contents_of, neutral_order
from sgh_build.study.shipping.anonymity import IdentifierKind, leaks
from sgh_build.study.shipping.files import finals_by_name, shipment_of
from tests.gates.locks import DRAWN, lock_of
from tests.gates.locks import final as unchecked_final


def final(slot, **facts):
    """With a traced layout allowed."""
    allowed = CheckResult(outcome="allowed", evidence="it traces to real-7.png", reason="Public scans.")
    result = allowed if "layout" in facts else CheckResult(outcome="passed")
    return unchecked_final(slot, **facts).model_copy(update={"checks": {"inherited-layout": result}})


FINALS = [final(1, drawn="3 rods", layout="0.42", traced=["real-7.png"]), final(2), final(3, category="well")]
BAG = {"date": "2027-03-01", "licence": "CC-BY-4.0"}


def texts(*finals, **manifest):
    shipment = shipment_of(contents_of(lock_of(*(finals or FINALS), **manifest)))
    return {name: data.decode() for name, data in shipment.texts.items()}


def finals_in(counts):
    categories = [f"c{number}" for number, count in enumerate(counts) for _ in range(count)]
    return [final(slot, category=category) for slot, category in enumerate(categories, start=1)]


def is_grouped(order):
    runs = [category for category, _ in groupby(final.category for final in order)]
    return len(runs) == len(set(runs))


@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=3).filter(lambda counts: sum(counts) <= 6),
    st.text(min_size=1),
)
def test_the_order_is_neither_that_of_slots_nor_grouped_where_another_exists(counts, project):
    finals = finals_in(counts)
    order = neutral_order(project, finals)
    assert sorted(order, key=lambda final: final.slot) == finals
    assert order != finals or len(finals) == 1
    assert not is_grouped(order) or all(map(is_grouped, permutations(finals)))


def test_every_slot_is_as_likely_in_every_place_for_whoever_lacks_the_project():
    finals = finals_in([3, 2, 2, 3])
    orders = [[final.slot for final in neutral_order(f"project {number}", finals)] for number in range(1000)]
    counts = Counter((place, slot) for order in orders for place, slot in enumerate(order))
    assert len(counts) == 100
    assert 60 < min(counts.values()) <= max(counts.values()) < 140


def test_the_order_takes_nothing_from_ranks():
    finals = finals_in([10])
    reranked = [
        final.model_copy(update={"slot": slot}) for slot, final in enumerate(reversed(finals), start=1)
    ]
    assert [final.id for final in neutral_order("p", finals)] == [
        final.id for final in neutral_order("p", reranked)
    ]


def test_labels_and_disclosures_go_with_the_right_images():
    names = {final.slot: name for name, final in finals_by_name(lock_of(*FINALS)).items()}
    shipped = texts()
    assert f"{names[3]},Label of well,8,6,0.5\n" in shipped["metadata.csv"]
    assert f"{DRAWN}\nThis applies to:\n  {names[1]}\n" in shipped["DISCLOSURE.txt"]
    assert shipped["DISCLOSURE.txt"].count("images/") == 2
    assert f"{names[1]}: 42%" in shipped["DISCLOSURE.txt"]
    assert "synthetic" in shipped["DISCLOSURE.txt"]
    assert "not diagnoses" in shipped["DISCLOSURE.txt"]


def test_nothing_of_the_project_ships_but_labels_and_attribution():
    sources = {
        "secret-set": {"licence": "CC-BY-4.0", "attribution": "Scans by A. Lab"},
        "own": {"licence": "x"},
    }
    shipped = texts(sources=sources, package={"bag": BAG})
    assert "Scans by A. Lab\nLicence: CC-BY-4.0" in shipped["data/ATTRIBUTION.txt"]
    for word in ("heron", "tuned-v2", "candidate", "real-7", "secret-set", "slot", "procedural", "3 rods"):
        assert word not in "".join(shipped.values())


def test_a_blind_package_is_the_same_whichever_image_has_which_label():
    blind = {"columns": {"ImageID": "id"}, "names": "case_{n:02}.png"}
    plain = finals_in([5, 5])
    marked = [final(1, category="c0", drawn="3 rods", layout="0.42"), *plain[1:]]
    moved = [*plain[:9], final(10, category="c1", drawn="3 rods", layout="0.42")]
    shipped = texts(*marked, package=blind)
    assert shipped == texts(*moved, package=blind)
    assert shipped["metadata.csv"].startswith("ImageID\ncase_01\ncase_02\n")
    assert DRAWN in shipped["DISCLOSURE.txt"]
    assert "42%" in shipped["DISCLOSURE.txt"]
    assert "Label of" not in "".join(shipped.values())
    assert {image["category"] for image in json.loads(shipped["contents.json"])["images"]} == {None}


def test_a_label_stays_text():
    assert "'=SUM(A1)" in texts(final(1, label="=SUM(A1)"))["metadata.csv"]


@pytest.mark.parametrize(
    "block",
    [
        *(
            {"names": pattern}
            for pattern in (
                "a.png",
                "{n}.jpg",
                "../{n}.png",
                "/{n}.png",
                "{id}.png",
                "{n}{n}.png",
                "{n.real}.png",
            )
        ),
        {"columns": {"label": "label"}},
        {"columns": {"file": "file", "arm": "arm"}},
    ],
)
def test_names_and_columns_that_cannot_be_used(block):
    with pytest.raises(ValidationError):
        PackageBlock.model_validate(block)


def found(identifier, own_sentences=(DRAWN,), **package):
    lock = lock_of(*FINALS, package=package)
    return list(leaks(contents_of(lock), [(identifier, IdentifierKind.ARM)], own_sentences, lock.manifest))


@pytest.mark.parametrize(
    "word", ["images", "image", "root", "label", "file", "drawn", "synthetic", "4", "001", "sick"]
)
def test_the_packages_own_wording_and_labels_are_no_leak(word):
    assert found(word, bag=BAG) == []


@pytest.mark.parametrize(
    ("word", "package", "place"),
    [
        ("v2-si3", {"names": "V2_SI3_{n}.png"}, "`package.names`"),
        ("root", {"names": "root/{n}.png"}, "`package.names`"),
        ("ana", {"names": "ana{n}.png"}, "`package.names`"),
        ("S-104", {"columns": {"file (s 104)": "file"}}, "`package.columns`"),
        ("Zoe\u0308", {"bag": BAG | {"title": "Images by Zoë"}}, "`package.bag.title`"),
    ],
)
def test_an_identifier_is_found_whatever_its_case_and_separators(word, package, place):
    (leak,) = found(word, **package)
    assert word in leak
    assert place in leak


def test_only_whole_words_match():
    assert found("root", names="roots_{n}.png") == []


def test_another_packages_overlay_is_scanned_too():
    assert found("rods", own_sentences=())


@pytest.mark.parametrize("title", ["In /home/ana/work", r"C:\work", "ana@lab.example", "At 2027-01-01 10:30"])
def test_what_looks_like_an_identifier_is_found_with_no_list(title):
    assert found("nothing", bag=BAG | {"title": title})


def test_a_licences_address_is_no_path():
    assert found("nothing", bag=BAG | {"licence": "https://creativecommons.org/licenses/by/4.0/"}) == []


@pytest.mark.parametrize(("finals", "first"), [(999, "001"), (1000, "0001")])
def test_the_default_names_sort_however_many_images_there_are(finals, first):
    one = final(1)
    many = [one.model_copy(update={"slot": slot}) for slot in range(1, finals + 1)]
    names = list(contents_of(lock_of(*many, package={"order": "slot"})).named_images)
    assert names[0] == f"images/image_{first}.png"
    assert names == sorted(set(names))
    assert len(names) == finals
