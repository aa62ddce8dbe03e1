"""Parts from another package: the manual's six examples, installed with a dist-info and entry points."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from importlib import invalidate_caches
from pathlib import Path

import pytest

import sgh_build
from sgh_build.pipeline.context import _by_grid_point
from sgh_build.pipeline.library_versions import installed_version
from sgh_build.study import catalog
from tests.projects import copy_of, edit_manifest, load, run, save, texture

MANUAL = (Path(__file__).resolve().parents[2] / "docs/how-to/extending.md").read_text(encoding="utf-8")
CLASSES = {
    "redness": "Redness",
    "red-gap": "RedGap",
    "red-distance": "RedDistance",
    "same-corner": "SameCorner",
    "tint": "Tint",
    "dot": "Dot",
}
INSTALL = "pip install red-parts==1.2"


def examples(language):
    return "\n\n".join(re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL))


def write_package(folder, more_code="", version="1.2", without=()):
    shutil.rmtree(folder, ignore_errors=True)
    (info := folder / f"red_parts-{version}.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: red-parts\nVersion: {version}\n")
    entries = tomllib.loads(examples("toml"))["project"]["entry-points"]["sgh_build.parts"]
    lines = [f"{name} = {target}" for name, target in entries.items() if name not in without]
    (info / "entry_points.txt").write_text("\n".join(["[sgh_build.parts]", *lines]))
    (folder / "redness.py").write_text(f"{examples('python')}\n\n{more_code}\n")


@contextmanager
def installed(folder, more_code="", **options):
    def forget():
        sys.modules.pop("redness", None)
        invalidate_caches()
        catalog._outside_parts.cache_clear()
        installed_version.cache_clear()

    write_package(folder, more_code, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        forget()
        try:
            yield
        finally:
            forget()


@pytest.fixture(scope="module")
def extended_once(built_once, tmp_path_factory):
    root = tmp_path_factory.mktemp("outside")
    manifest = copy_of(built_once, root / "project").with_name("red.yaml")
    manifest.write_text(examples("yaml"))
    manifest.with_name("weights.json").write_text("[1, -0.5, -0.5]")
    with installed(root / "site"):
        result = run("build", manifest)
    assert result.code == 0, result.text
    return manifest


@pytest.fixture
def manifest(extended_once, tmp_path):
    return copy_of(extended_once, tmp_path / "project")


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


def lock_of(manifest):
    return json.loads(manifest.with_suffix(".lock.json").read_text())


def edit_lock(manifest, change):
    lock = lock_of(manifest)
    change(lock)
    manifest.with_suffix(".lock.json").write_text(json.dumps(lock))


def redness_of_first_final(manifest):
    return lock_of(manifest)["finals"][0]["values"]["redness"]["value"]


def test_all_six_kinds_are_built_recorded_and_audited(manifest, site):
    lock = lock_of(manifest)
    final = lock["finals"][0]
    red, green, blue = load(manifest.parent / final["source"]["file"]).mean(axis=(0, 1))
    assert redness_of_first_final(manifest) == pytest.approx(red - (green + blue) / 2, abs=0.006)
    assert final["values"]["red_gap"]["instrument"] == "red-gap"
    assert final["screens"]["same-corner"]["references"] == 8
    x, y, _, _ = final["overlays"][0]["marks"][0]
    assert load(manifest.parent / "build/red" / final["image"]["file"])[y, x].tolist() == [200, 0, 0]
    assert any(label.endswith(": red-distance") for label in lock["steps"])
    assert {
        name: (part["distribution"], part["version"]) for name, part in lock["outside_parts"].items()
    } == dict.fromkeys(CLASSES, ("red-parts", "1.2"))
    with installed(site):
        audit = run("verify", manifest, "--full", "--json")
        assert audit.code == 0, audit.text
        assert audit.json["checked"]["generated candidates"]["regenerated"] == 4
        assert not any(audit.json["checked"][kind]["hashed"] for kind in ("values", "fits", "overlays"))
        assert "Unchanged" in run("build", manifest).text


def test_a_lock_of_built_in_parts_has_no_entry_for_outside_ones(built_once):
    assert "outside_parts" not in lock_of(built_once)


def test_an_outside_screens_match_keeps_a_candidate_out(manifest, site):
    path = manifest.parent / "made/calm-0.png"
    pixels = load(path)
    pixels[:32, :32] = load(manifest.parent / "real/calm-0.png")[:32, :32]
    save(path, pixels)
    with installed(site):
        assert run("build", manifest).code == 0
    [kept_out] = [candidate for candidate in lock_of(manifest)["kept_out"] if candidate["id"] == "calm-0"]
    assert "same-corner" in kept_out["failed"]["copy"]


def test_new_models_of_any_kind_are_noticed_and_run_again(manifest, site, tmp_path):
    weights, calls = tmp_path / "net", tmp_path / "calls"
    code = f"""
Base.models = lambda self: {{"net": Path({str(weights)!r}).read_text()}}
def logged(method):
    def call(self, *arguments):
        with open({str(calls)!r}, "a") as file:
            file.write(type(self).__name__ + " ")
        return method(self, *arguments)
    return call
for owner in Base.__subclasses__():
    for name in vars(owner).keys() & {{"measure", "fit", "compare", "search", "generate", "draw"}}:
        setattr(owner, name, logged(getattr(owner, name)))
"""
    with installed(site, code):
        weights.write_text("one")
        assert run("build", manifest).code == 0
        calls.unlink()
        assert "Unchanged" in run("build", manifest).text
        assert not calls.exists()
        weights.write_text("two")
        audit = run("verify", manifest, "--json")
        assert (audit.code, audit.json["faults"]) == (4, [])
        assert sorted(line.partition(" (")[0] for line in audit.json["unchecked"]) == sorted(
            f"Nothing from {name} was worked out again: the models here are not those that the lock names"
            for name in CLASSES
        )
        assert run("build", manifest).code == 0
    assert set(calls.read_text().split()) == set(CLASSES.values())


def test_a_file_that_a_parameter_names_cannot_change_unnoticed(manifest, site):
    before = redness_of_first_final(manifest)
    manifest.with_name("weights.json").write_text("[2, -1, -1]")
    with installed(site):
        audit = run("verify", manifest)
        assert audit.code == 4
        assert "Nothing from redness was worked out again: the models" in audit.text
        assert run("build", manifest).code == 0
    assert redness_of_first_final(manifest) == pytest.approx(2 * before, abs=0.02)


def test_nor_can_a_folder_in_an_optional_list_that_is_only_a_default(manifest, site):
    code = """
from dataclasses import replace
class InFolder(declare.Parameters):
    folders: list[Annotated[str, declare.LOCAL_PATH]] | None = ["nets"]
Redness.measure = lambda self, *_: {"redness": int(Path(self.parameters.folders[0], "a/b").read_text())}
REDNESS = replace(REDNESS, parameters=InFolder)
"""
    edit_manifest(manifest, lambda data: data.pop("instruments"))
    (file := manifest.parent / "nets/a/b").parent.mkdir(parents=True)
    with installed(site, code):
        for number in (3, 7):
            file.write_text(str(number))
            assert run("build", manifest).code == 0
            assert redness_of_first_final(manifest) == number


@pytest.mark.parametrize(
    ("settings", "problem"), [({"weights": "."}, "holds the whole project"), (None, "weights")]
)
def test_unusable_parameters_are_bad_input(manifest, site, settings, problem):
    edit_manifest(manifest, lambda data: data.update(instruments={"redness": settings} if settings else {}))
    with installed(site):
        result = run("build", manifest)
    assert result.code == 2
    assert problem in result.text


def test_a_generator_without_preparation_describes_anew_for_other_parameters(manifest, site):
    code = "Tint.describe = lambda self, rgb: {'colour': np.full(3, 60.0 * self.parameters.seed)}"
    with installed(site, code, version="1.3"):
        assert run("build", manifest).code == 0
    images = [load(path) for path in (manifest.parent / "build/red").rglob("candidates/*calm*.png")]
    assert sorted(image.mean() for image in images) == pytest.approx([60, 120], abs=1)


def test_what_a_generator_copies_from_its_own_model_is_kept_from_git(manifest, site):
    code = f"""
from dataclasses import replace
from PIL import Image
TINT = replace(TINT, reads_references=False)
Tint.models = lambda self: {{"net": "one"}}
Tint.generate = lambda *_: Generated(np.array(Image.open({str(manifest.parent / "real/calm-0.png")!r})))
"""
    edit_manifest(manifest, lambda data: data["selection"]["filters"].pop("tissue"))
    edit_manifest(manifest, lambda data: data["selection"].update(rank=[{"by": "arm", "order": ["sketch"]}]))
    with installed(site, code):
        result = run("build", manifest)
    assert result.code == 0, result.text
    generated = [name for name in lock_of(manifest)["outputs"] if "candidates/" in name]
    assert [name.startswith("real/") for name in generated] == [True] * 4


@pytest.mark.parametrize("command", [["verify"], ["verify", "--quick"], ["build"], ["select"], ["gates"]])
def test_without_the_package_a_command_says_what_to_install(manifest, command):
    result = run(*command, manifest)
    assert result.code == 4, result.text
    assert INSTALL in " ".join(result.text.split())
    assert "Did you mean" not in result.text
    assert "Faults" not in result.text


@pytest.mark.parametrize("name", CLASSES)
def test_each_missing_part_is_no_fault(manifest, site, name):
    with installed(site, without=[name]):
        audit = run("verify", manifest, "--quick", "--json")
    assert (audit.code, audit.json["faults"]) == (4, [])
    assert f"'{name}' from red-parts 1.2" in audit.json["unchecked"][0]


def test_a_missing_package_hides_no_changed_image(manifest):
    path = manifest.parent / "build/red/images/slot-01.png"
    save(path, 255 - load(path))
    assert run("verify", manifest).code == 1


def test_a_lock_that_invents_a_package_is_a_fault_and_hides_no_other(built):
    invented = {"distribution": "absent", "version": "1", "metrics": ["pale_fraction"]}
    edit_lock(built, lambda lock: lock.update(outside_parts={"tone": invented}))
    edit_lock(built, lambda lock: lock["steps"]["candidate calm-0: tone"]["values"].update(detail=99))
    audit = run("verify", built)
    assert audit.code == 1
    assert "an outside part that this study does not use" in audit.text
    assert "detail is 99 on record" in audit.text


def test_a_lock_cannot_put_words_into_the_install_command(manifest):
    edit_lock(manifest, lambda lock: lock["outside_parts"]["dot"].update(version="1; echo hello"))
    result = run("verify", manifest, "--quick")
    assert result.code == 1
    assert "pip install" not in result.text


def test_a_slip_in_a_built_project_still_gets_a_suggestion(built):
    edit_manifest(built, lambda data: data["selection"]["filters"]["pale"].update(metric="pale_fractoin"))
    assert "Did you mean 'pale_fraction'?" in run("select", built).text


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("import no_such_module", "cannot be loaded (ModuleNotFoundError: No module named 'no_such_module')"),
        ("DOT = Dot", "is none of InstrumentPart"),
        ("DOT = replace(DOT, name='tone')", "reuses the name of the part 'tone'"),
        ("DOT = replace(DOT, implementation=None)", "names no `implementation`"),
        ("REDNESS = replace(REDNESS, metrics=REDNESS.metrics[0])", "no tuple of Metric"),
        ("REDNESS = replace(REDNESS, implementation='redness:Rednes')", "cannot load redness:Rednes"),
        ("del Redness.measure", "has no method `measure`"),
        ("Redness.measure = lambda *_: {'rednes': 1}", "no value for 'redness', but one for 'rednes'."),
        ("Redness.measure = lambda *_: {}", "`measure` returned no value for 'redness'."),
        ("Redness.measure = lambda *_: {'redness': '1'}", "'1' for 'redness'"),
        ("Redness.measure = lambda *_: {'redness': None}", "None for 'redness'"),
        ("Redness.measure = lambda *_: 1.0", "float in place of a dict"),
        ("Redness.measure = lambda *_: open('absent.pt')", "lacks something that `measure` needs"),
        ("Redness.models = lambda _: 'abc'", "`models` returned unusable digests"),
        ("RedGap.fit = lambda *_: {'usual': np.ones(2)}", "`fit` returned details that are not plain JSON"),
        ("RedGap.apply = lambda *_: {'red_gap': 1}", "in place of a pair of values and details"),
        ("RedDistance.compare = lambda *_: None", "`compare` returned NoneType"),
        ("SameCorner.search = lambda *_: []", "`search` returned 0 results"),
        ("SameCorner.describe = lambda self, rgb: rgb", "`describe` returned ndarray in place of a dict"),
        ("Tint.generate = lambda *_: np.zeros(3)", "ndarray in place of Generated"),
        ("Tint.generate = lambda *_: Generated(np.zeros((256, 256, 3)))", "float64 of shape (256, 256, 3)"),
        ("Dot.draw = lambda self, rgb, seed: Overlaid(rgb, [(1, 2)], '', {})", "unusable marks.0"),
    ],
)
def test_a_faulty_part_is_named_with_the_cause(manifest, site, code, problem):
    with installed(site, f"from dataclasses import replace\n{code}", version="1.3"):
        result = run("build", manifest)
    assert result.code == 4, result.text
    text = " ".join(result.text.split())
    assert problem in text
    assert "of red-parts" in text


def test_a_declaration_that_names_only_the_models_extra_keeps_its_gpu_and_libraries(site):
    with installed(site, "from dataclasses import replace\nREDNESS = replace(REDNESS, extra='models')"):
        part, metric = catalog.find_metric("redness")
    assert (part.uses_gpu, "torch" in part.libraries) == (True, True)
    assert (metric.title, metric.meaning, metric.better) == ("Redness", metric.definition, None)


def in_new_process(site, *arguments):
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, *map(str, arguments)], env=variables, capture_output=True, text=True, check=True
    )


def test_an_unchanged_build_loads_no_built_in_implementation(manifest, site):
    write_package(site)
    result = in_new_process(site, "-X", "importtime", "-m", "sgh_build", "build", manifest)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Unchanged" in result.stdout
    assert "sgh_build.pipeline.context" in loaded
    assert not loaded & {"torch", "numba", "faiss", "sgh_build.instruments.tone", "sgh_build.screens.regions"}


def test_a_library_that_a_part_loads_late_is_held_to_one_core(manifest, site, tmp_path):
    log = tmp_path / "threads"
    code = f"""
def measure(self, rgb, label_map):
    import sklearn.utils._openmp_helpers, threadpoolctl
    with open({str(log)!r}, "a") as file:
        print(max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()), file=file)
    return {{"redness": 1}}
Redness.measure = measure
"""
    write_package(site, code, version="1.3")
    in_new_process(site, "-m", "sgh_build", "select", manifest, "--jobs", "1")
    assert set(log.read_text().split()[1:]) == {"1"}


def test_measure_passes_over_an_instrument_that_needs_settings(site):
    with installed(site):
        assert "redness" not in sgh_build.measure(texture(1), 0.5)[0].values
        with pytest.raises(sgh_build.BadInput, match="a label map or settings"):
            sgh_build.measure(texture(1), 0.5, metrics="redness")


def test_a_dry_run_names_a_missing_file_of_an_outside_part(manifest, site):
    (manifest.parent / "weights.json").unlink()
    with installed(site):
        assert any("weights.json: no such file" in line for line in sgh_build.plan_build(manifest).missing)


def test_exchanging_the_models_of_two_grid_points_is_noticed():
    def record(digests, seeds):
        points = [{"size": size, "seed": seed} for size in digests for seed in seeds]
        return _by_grid_point("network", points, [digests[point["size"]] for point in points])

    assert record({"a": "1", "b": "2"}, [1]) == {"network (size=a)": "1", "network (size=b)": "2"}
    assert record({"a": "1", "b": "2"}, [1, 2, 3]) == record({"a": "1", "b": "2"}, [1])
    assert record({"a": "2", "b": "1"}, [1]) != record({"a": "1", "b": "2"}, [1])
    assert record({"a": "1", "b": "1"}, [1, 2]) == {"network": "1"}
