import hashlib
import json
import os
import subprocess
import sys

import pytest
from pydantic import ValidationError

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.generators import COMMAND, CommandParameters

PAINT = """
import json, sys
from PIL import Image
output, width, height, seed, *rest = sys.argv[1:]
Image.new("RGB", (int(width), int(height)), (int(seed), 2, 3)).save(output)
with open("seen.json", "w") as seen:
    json.dump({"rest": rest, "output": output, "input": sys.stdin.read()}, seen)
print("chatter")
"""
PAINT_RUN = [sys.executable, "paint.py", "{output}", "{width}", "{height}", "{seed}"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "paint.py").write_text(PAINT)
    return tmp_path


def create(folder, run, **parameters):
    return COMMAND.create(CommandParameters(run=run, folder=str(folder), **parameters), 0.5)


def generate(folder, run, category="normal", **parameters):
    return create(folder, run, **parameters).generate(category, 12, 8, [], {})


def python(code):
    return [sys.executable, "-c", code, "{output}"]


def seen(folder):
    return json.loads((folder / "seen.json").read_text())


def test_the_programs_image_is_the_candidate(folder, capfd):
    made = generate(
        folder, [*PAINT_RUN, "--at={um_per_px}", "{category}", "{steps}"], seed=41, values={"steps": 20}
    )
    assert made.rgb.shape == (8, 12, 3)
    assert (made.rgb == (41, 2, 3)).all()
    assert seen(folder)["rest"] == ["--at=0.5", "normal", "20"]
    assert made.details == {"arguments": [*PAINT_RUN[:3], "12", "8", "41", "--at=0.5", "normal", "20"]}
    assert seen(folder)["input"] == ""
    assert capfd.readouterr().out == ""
    assert not os.path.lexists(seen(folder)["output"])
    assert COMMAND.needs == "commands"


def test_text_stays_text(folder):
    text = "a b; echo $HOME > stray * {seed} 'é'"
    generate(
        folder, [*PAINT_RUN, "{category}", "{note}", "{{seed}}", '{"a": 1}'], text, values={"note": text}
    )
    assert seen(folder)["rest"] == [text, text, "{seed}", '{"a": 1}']
    assert sorted(path.name for path in folder.iterdir()) == ["paint.py", "seen.json"]


def test_a_failure_shows_the_end_of_standard_error(folder):
    code = r"import sys; sys.stderr.write('early\n' + 'x\n' * 99999 + '\x1b[2Jout of memory'); sys.exit(3)"
    with pytest.raises(BadInput, match=r"(?s)exited with status 3.*out of memory") as refusal:
        generate(folder, python(code))
    message = str(refusal.value)
    assert "early" not in message
    assert "\x1b" not in message
    assert len(message.splitlines()) < 15


@pytest.mark.parametrize(
    ("run", "problem"),
    [
        (python("pass"), "wrote no image"),
        (python("import sys; open(sys.argv[1], 'w').write('words')"), r"cannot be used.*\{output\}"),
        ([*PAINT_RUN[:3], "5", "6", "0"], "it is 5×6 px, but the canvas is 12×8"),
        ([*PAINT_RUN, "\0"], "cannot take these arguments"),
    ],
)
def test_a_run_without_a_usable_image_is_refused(folder, run, problem):
    with pytest.raises(BadInput, match=problem):
        generate(folder, run)


DESCRIBE = """
import sys
from PIL import Image
output, label_map, report, label, width, text = sys.argv[1:]
Image.new("RGB", (12, 8)).save(output)
Image.new("L", (int(width), 8), int(label)).save(label_map)
open(report, "w").write(text)
"""


def described(folder, label=3, width=12, report='{"donors": ["a", "b"]}'):
    run = [*python(DESCRIBE), "{label_map}", "{report}", "{label}", "{side}", "{text}"]
    return generate(folder, run, values={"label": label, "side": width, "text": report})


def test_a_program_can_write_a_label_map_and_report_its_donors(folder):
    made = described(folder)
    assert (made.donors, made.label_map.tolist()) == (("a", "b"), [[3] * 12] * 8)
    assert made.details["arguments"][3:6] == ["{output}", "{label_map}", "{report}"]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"label": 255}, r"\{label_map\}: it has the value 255.*1 lumen"),
        ({"width": 6}, r"\{label_map\}: it is 6×8 px"),
        ({"report": "a, b"}, r"\{report\}: it is not JSON"),
        ({"report": '{"donor": ["a"]}'}, "Did you mean 'donors'"),
        ({"report": '{"donors": "a"}'}, "donors.*list"),
    ],
)
def test_an_unusable_label_map_or_report_is_refused(folder, fault, problem):
    with pytest.raises(BadInput, match=problem):
        described(folder, **fault)


def test_a_file_that_was_passed_must_be_written(folder):
    with pytest.raises(BadInput, match="wrote no label map"):
        generate(folder, [*PAINT_RUN, "{label_map}"])


def test_a_value_keeps_its_meaning_where_a_placeholder_has_its_name(folder):
    values = {"label_map": "own.png", "report": "short", "requests": 4}
    made = generate(folder, [*PAINT_RUN, "{label_map}", "{report}", "{requests}"], values=values)
    assert (seen(folder)["rest"], made.label_map) == (["own.png", "short", "4"], None)


def test_a_slow_program_is_stopped(folder):
    with pytest.raises(BadInput, match=r"stopped after 0\.2 s.*timeout_s"):
        generate(folder, python("import time; time.sleep(600)"), timeout_s=0.2)


def test_a_missing_program_cannot_run(folder):
    with pytest.raises(CannotRun, match=r"'\./absent' could not be started"):
        generate(folder, ["./absent", "{output}"])


def test_a_missing_folder_is_named(folder):
    with pytest.raises(BadInput, match="elsewhere', which is no folder"):
        generate(folder / "elsewhere", PAINT_RUN)


def test_inputs_are_pinned_by_digest_without_running_anything(folder):
    models = create(folder, PAINT_RUN, inputs=["paint.py"]).models()
    assert models == {"paint.py": hashlib.sha256((folder / "paint.py").read_bytes()).hexdigest()}
    assert not (folder / "seen.json").exists()
    with pytest.raises(CannotRun) as refusal:
        create(folder, PAINT_RUN, inputs=["a.bin", "paint.py", "b.bin"]).models()
    assert len(refusal.value.problems) == 2


@pytest.mark.parametrize(
    ("parameters", "problem"),
    [
        ({"run": "paint {output}"}, "valid list"),
        ({"run": []}, "at least 1"),
        ({"run": ["paint"]}, "must pass"),
        ({"run": ["paint", "{output}", "{sead}"]}, "sead.*is no placeholder"),
        ({"run": ["paint", "{output}"], "values": {"seed": 1}}, "cannot set `seed`"),
        ({"run": ["paint", "{requests}", "{output}"]}, "cannot pass `{output}` with"),
        ({"run": ["paint", "{requests}"], "values": {"report": 1}}, "cannot set `report`"),
    ],
)
def test_a_bad_declaration_is_refused_before_any_run(parameters, problem):
    with pytest.raises(ValidationError, match=problem):
        CommandParameters(**parameters)


def test_declarations_import_nothing_heavy():
    parts = "sgh_build.generators, sgh_build.overlays.organisms"
    code = f"import sys, {parts}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
