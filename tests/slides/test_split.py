from hypothesis import given
from hypothesis import strategies as st

from sgh_build.slides.settings import split_by_patient

FIELDS = [(f"s{slide}", category) for slide in range(20) for category in "ab" for _ in range(3)]


def held_out(fields, **options):
    return {slide for slide, split in split_by_patient(fields, **options).items() if split == "heldout"}


def test_the_share_is_met_and_the_seed_decides_the_slides():
    assert len(held_out(FIELDS)) == 4
    assert len(held_out(FIELDS, heldout_share=0.5)) == 10
    assert held_out(FIELDS, heldout_share=0) == set()
    assert held_out(FIELDS, seed=1) != held_out(FIELDS, seed=2)


def test_the_smaller_of_two_slides_is_held_out():
    for seed in range(5):
        assert held_out([("big", "a")] * 6 + [("small", "a")] * 5, seed=seed) == {"small"}


@given(
    st.lists(st.tuples(st.sampled_from("pqrstu"), st.sampled_from("abc"))), st.floats(0, 0.99), st.integers()
)
def test_every_category_keeps_a_training_slide_whatever_the_order(fields, share, seed):
    splits = split_by_patient(fields, heldout_share=share, seed=seed)
    assert splits == split_by_patient(reversed(fields), heldout_share=share, seed=seed)
    assert {c for slide, c in fields if splits[slide] == "train"} == {c for _, c in fields}


def test_a_patient_is_not_divided_by_spelling():
    fields = [(name, "a") for number in range(10) for name in (f"P{number}", f"p {number}")]
    names = held_out(fields)
    assert len(names) == 4
    assert len({name[-1] for name in names}) == 2
