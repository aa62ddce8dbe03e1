"""Each limit refuses in a process that is given little memory, so it cannot have built the thing first."""

import io
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

CALLS = {
    "yaml": ("base.files.yaml", "read_yaml(path)"),
    "table": ("base.files.tables", "read_table(path, required=['id'])"),
    "image": ("base.files.images", "read_image(path)"),
    "manifest": ("study.loading", "load_study(path)"),
    "package": ("package.archive", "open_zip(path).__enter__()"),
    "write": ("base.files.writing", "write_atomic(path, bytes(2**20))"),
}
CAPPED = """
import pathlib, resource, sys
from sgh_build.base.errors import BadInput
from sgh_build.{0} import *
path = pathlib.Path(sys.argv[1])
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**10, 2**10))
try:
    {1}
except BadInput as error:
    print(error)
"""


def capped(call, path):
    command = [sys.executable, "-B", "-c", CAPPED.format(*CALLS[call]), path]
    return subprocess.check_output(command, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


def nested_aliases():
    return "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 12))


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + zlib.crc32(header).to_bytes(4) + b"\0\0\0\0IDAT"


def swelling_workbook():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(129 * 2**20))
    return buffer.getvalue()


def crowded_zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for number in range(140_001):
            archive.writestr(str(number), b"")
    return buffer.getvalue()


def vast_grid():
    axis = list(range(1000))
    return (
        "{schema: sgh-build/1, name: n, canvas: {width: 8, height: 8, um_per_px: 1}, "
        "categories: {x: {count: 1, label: x}}, arms: {a: {provenance: bag, generator: "
        f"{{kind: cartoon, grid: {{seed: {axis}, cut: {axis}, preset: {axis}}}}}}}}}}}"
    )


CASES = {
    "YAML size": ("yaml", lambda: "#" * 2**21, "limit of 1 MiB"),
    "YAML depth": ("yaml", lambda: "[" * 500_000, "limit of 32 levels"),
    "YAML aliases": ("yaml", nested_aliases, "limit of 100,000 values"),
    "YAML repeated text": ("yaml", lambda: f"- &a {'x' * 500_000}\n" + "- *a\n" * 5_000, "characters"),
    "rows": ("table", lambda: "id\n" + "a\n" * 20_000_000, "limit of 1,048,576 rows"),
    "short rows under a wide header": (
        "table",
        lambda: "id," + ",".join(map(str, range(900))) + "\na" * 10**6,
        "cells",
    ),
    "one endless row": ("table", lambda: "id\n" + "ab," * 20_000_000, "limit"),
    "workbook": ("table", swelling_workbook, "limit of 128 MiB"),
    "zip expansion": ("package", swelling_workbook, "No package is like that"),
    "zip entries": ("package", crowded_zip, "140,001 files"),
    "grid": ("manifest", vast_grid, "limit of 20,000 points"),
    "pixels": ("image", huge_png, "60000×60000 pixels, over the limit"),
}


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit(tmp_path, case):
    call, make, expected = CASES[case]
    content = make()
    (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
    assert expected in capped(call, tmp_path / "file")
    (tmp_path / "file").unlink()


def test_past_the_limit_of_extends(tmp_path):
    for number in range(100):
        (tmp_path / f"{number}.yaml").write_text(f"extends: {number + 1}.yaml")
    assert "more than 16 manifests" in capped("manifest", tmp_path / "0.yaml")


def test_out_of_space(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    assert "cannot be written" in capped("write", tmp_path / "file")
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


def test_tables_and_manifests_load_no_heavy_library():
    modules = "yaml, validation, tables, checksums, writing"
    script = f"import sys, sgh_build.slides.settings\nfrom sgh_build.base.files import {modules}\n"
    script += "print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "PIL", "openpyxl", "openslide"} & set(loaded)
