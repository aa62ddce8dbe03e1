"""What holds for every instrument, whatever it is given."""

import json
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.instruments import INSTRUMENTS, TISSUE
from sgh_build.parts.declaration import InstrumentPart
from sgh_build.parts.interfaces import Missing
from tests.instruments.phantoms import glands, measure, photographed

PARTS = [part for part in INSTRUMENTS if isinstance(part, InstrumentPart)]
METRICS = [metric for part in INSTRUMENTS for metric in part.metrics]
each_part = pytest.mark.parametrize("part", PARTS, ids=lambda part: part.name)


def python(code, **environment):
    root = Path(__file__).parents[2]
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=root, env=os.environ | environment, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    return json.loads(run.stdout)


def all_values():
    rgb, labels = glands(3, (5, 9))
    results = [measure(part, rgb, 0.42, labels) for part in PARTS]
    return {
        name: value for values in results for name, value in values.items() if not isinstance(value, Missing)
    }


def test_names_are_unique_and_there_are_enough_features():
    assert len({metric.name for metric in METRICS}) == len(METRICS)
    assert len(TISSUE.metrics) >= 54


def test_a_tolerance_allows_for_rounding_the_other_way():
    assert [metric.name for metric in METRICS if metric.tolerance < 10**-metric.decimals] == []


def test_the_declarations_load_no_numpy():
    assert not python("import sys, sgh_build.instruments; print(int('numpy' in sys.modules))")


@each_part
@pytest.mark.parametrize(
    ("rgb", "reason"),
    [
        (np.full((300, 300, 3), 255, np.uint8), "blank"),
        (np.full((300, 300, 3), (230, 150, 190), np.uint8), "blank"),
        (photographed(np.full((300, 300, 3), 240, np.uint8)), "blank"),
        (glands()[0][:1, :1], "1×1"),
        (glands()[0][:8], "420×8"),
    ],
    ids=["white", "pink", "glass", "pixel", "sliver"],
)
def test_an_unusable_image_has_a_reason_for_every_metric(part, rgb, reason):
    values = measure(part, rgb, label_map=np.ones(rgb.shape[:2], np.uint8))
    assert list(values) == [metric.name for metric in part.metrics]
    assert all(reason in value.reason for value in values.values())


@pytest.mark.filterwarnings("error")
@settings(max_examples=60)
@given(
    height=st.integers(30, 90),
    width=st.integers(30, 90),
    block=st.sampled_from([1, 3, 12, 40]),
    levels=st.sampled_from([(0, 255), (0, 12), (235, 255), tuple(range(256))]),
    um_per_px=st.sampled_from([0.1, 0.25, 0.5, 0.7, 2.0, 8.0]),
    seed=st.integers(0, 1000),
)
def test_any_image_gives_finite_or_missing_values_and_stays_unchanged(
    height, width, block, levels, um_per_px, seed
):
    blocks = (
        np.random.default_rng(seed).choice(levels, (90 // block + 1, 90 // block + 1, 3)).astype(np.uint8)
    )
    rgb = blocks.repeat(block, axis=0).repeat(block, axis=1)[:height, :width]
    before = rgb.copy()
    for part in PARTS:
        values = measure(part, rgb, um_per_px, rgb[..., 0] % 7)
        assert set(values) == {metric.name for metric in part.metrics}
        assert all(
            isinstance(value, Missing) or (type(value) is float and math.isfinite(value))
            for value in values.values()
        )
    assert np.array_equal(rgb, before)


def test_threads_share_an_instrument_without_changing_its_results():
    instrument, images = TISSUE.create(TISSUE.parameters(), 0.5), [glands(count)[0] for count in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(instrument.measure, images)) == [instrument.measure(rgb) for rgb in images]


def test_values_hold_without_the_wide_vector_instructions():
    plain = python(
        "import json, tests.instruments.test_contract as tests; print(json.dumps(tests.all_values()))",
        OPENCV_CPU_DISABLE="AVX512-SKX,AVX2,FMA3,AVX",
        OPENCV_IPP="disabled",
    )
    here = all_values()
    assert plain.keys() == here.keys()
    assert [
        metric.name
        for metric in METRICS
        if abs(plain.get(metric.name, 0) - here.get(metric.name, 0)) > metric.tolerance
    ] == []
