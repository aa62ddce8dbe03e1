"""What `init` and `build` must not release, with nothing set by hand."""

import re
import shutil

import numpy as np
import pytest

from tests.pipeline.checks.newcomer import (
    built,
    commit_all,
    disclosure,
    edit_references,
    fields_of_patients,
    init,
    kept_out,
    outcomes,
    packaged,
    resized,
    shows,
    start,
    stems,
    textures,
    verify_clone,
    warped,
    without_rule,
)
from tests.projects import edit_manifest, load, read_table, run, save, texture


def numbered(prefix, images):
    return {f"{prefix}-{number}": pixels for number, pixels in enumerate(images)}


def test_a_reference_at_another_magnification(real, tmp_path):
    fields = fields_of_patients(real, 9)
    references = {f"{number}.jpg": field for number, field in enumerate(fields[:6])}
    copies = {
        "a-smaller": resized(fields[0], 398),
        "a-two-and-a-half-times": resized(fields[1][400:559, 400:559], 398),
        "a-4-times": resized(fields[2][450:550, 450:550], 398),
    }
    strangers = numbered("stranger", (field[:398, :398] for field in fields[6:]))
    result = built(start(tmp_path, references, copies | strangers, "--count", 2))
    assert set(stems(result["finals"])) <= strangers.keys()
    assert {name for name, checks in kept_out(result).items() if "copy" in checks} == copies.keys()


def test_a_plain_crop_of_a_finer_reference(real, tmp_path):
    fields = fields_of_patients(real, 7)
    candidates = {"a-crop": fields[0][300:556, 500:756]}
    candidates |= numbered("stranger", (resized(field, 398)[:256, :256] for field in fields[4:]))
    manifest = start(tmp_path, numbered("real", fields[:4]), candidates, "--references-um-per-px", 0.194)
    result = built(manifest)
    assert "copy" in kept_out(result)["a-crop"]
    assert "a-crop" not in stems(result["finals"])
    assert "assumed-scale" not in [limit["topic"] for limit in result["checks"]["limits"]]


def pixcell(real, tmp_path, names, cut=lambda pixels: pixels):
    rows = [row for row in read_table(real / "pixcell_pairs/index.csv") if row["width"] == "1024"]
    images = {
        kind: [cut(load(real / "pixcell_pairs" / row["file"])) for row in rows if row["kind"] == kind][:names]
        for kind in ("real", "synthetic")
    }
    return start(tmp_path, numbered("real", images["real"]), numbered("redrawn", images["synthetic"]))


def test_redrawn_patients_leave_too_few_until_they_are_allowed(real, tmp_path):
    manifest = pixcell(real, tmp_path, 3)
    result = run("build", manifest)
    assert result.code == 1
    assert "too few clean ones: 3 of its 3 fail 'safe'" in result.err
    assert "of its arrangement traces to tissue/real-1.png" in result.err
    assert "relax" not in result.text.lower()
    assert run("screen", tmp_path / "made", "--against", tmp_path / "real", "--only", "layout").code == 1

    reason = "The donors' slides are public."
    edit_manifest(manifest, lambda data: data.update(allow={"inherited-layout": {"reason": reason}}))
    assert outcomes(built(manifest), "inherited-layout") == ["allowed"] * 2
    assert reason in run("build", manifest).out
    text = disclosure(manifest)
    assert "arrangement was found in 2 of 2 images" in text
    assert reason in text


def test_a_warped_or_stretched_field(real, tmp_path):
    fields = [resized(field, 512) for field in fields_of_patients(real, 6)]
    stretched = np.ascontiguousarray(fields[1][:, np.rint(np.arange(512) / 1.15).astype(int)])
    copies = {"a-warped": warped(fields[0], 8, seed=0), "a-stretched": stretched}
    result = built(start(tmp_path, numbered("real", fields[:3]), copies | numbered("other", fields[3:])))
    assert {name for name, checks in kept_out(result).items() if "copy" in checks} == copies.keys()
    assert stems(result["finals"]) == ["other-0", "other-1", "other-2"]


def test_noise_and_blanks(tmp_path):
    useless = {
        "a-noise": np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype="u1"),
        "a-black": np.zeros((256, 256, 3), "u1"),
        "a-blank": np.full((256, 256, 3), 241, "u1"),
    }
    result = built(start(tmp_path, textures("real", [1, 2]), useless | textures("good", [3, 4, 5])))
    assert kept_out(result) == {name: ["unlike-tissue"] for name in useless}
    assert stems(result["finals"]) == ["good-3", "good-4", "good-5"]


def test_an_image_at_four_times_the_wrong_scale(real, tmp_path):
    fields = [field[:512, :512] for field in fields_of_patients(real, 10, "kidney")]
    wide = load(sorted((real / "ocelot_stomach_wide/images").iterdir())[-1])[:512, :512]
    candidates = {"a-wide": wide} | numbered("other", fields[8:])
    result = built(start(tmp_path, numbered("real", fields[:8]), candidates))
    assert kept_out(result) == {"a-wide": ["unlike-tissue"]}
    assert outcomes(result, "unlike-tissue") == ["passed"] * 2


def test_one_picture_twice(tmp_path):
    wide = texture(3, 264, 264)
    first = wide[:256, :256]
    twins = {"a-2": wide[8:, 8:], "a-3": first[:, ::-1], "a-4": np.rot90(first)}
    candidates = {"a-1": first, **twins, **textures("other", [4, 5])}
    result = built(start(tmp_path, textures("real", [1, 2]), candidates))
    assert stems(result["finals"]) == ["a-1", "other-4", "other-5"]
    assert kept_out(result) == {name: ["twins"] for name in twins}


def test_small_tiles_are_not_measurable_and_never_0_percent(real, tmp_path):
    manifest = pixcell(real, tmp_path, 4, cut=lambda pixels: pixels[384:640, 384:640])
    assert set(outcomes(built(manifest), "inherited-layout")) == {"not measurable"}
    for command in (("select",), ("build",), ("explain", "--slot", 1), ("diff", manifest), ("verify",)):
        text = run(command[0], manifest, *command[1:]).out
        assert "not measurable" in text, command
        assert "Nothing rules out a redrawn patient" in text, command
    text = disclosure(manifest)
    assert "not measurable for 2 of 2 images" in text
    assert "0%" not in text
    report = (manifest.parent / "build/study/SELECTION.md").read_text()
    assert "not measurable" in report
    assert "| 0% |" not in report.partition("## Against real tissue")[0]


@pytest.fixture
def smuggling(tmp_path):
    candidates = {"a-copy": texture(1)[:, ::-1]} | textures("good", [3, 4, 5])
    return start(tmp_path, textures("real", [1, 2]), candidates)


def delete_row(rows):
    return rows[1:]


def blank_file(rows):
    return [rows[0] | {"file": ""}, *rows[1:]]


@pytest.mark.parametrize("change", [delete_row, blank_file])
@pytest.mark.parametrize("first", ["build", "select"])
def test_a_known_copy_stays_one_without_its_reference(smuggling, tmp_path, change, first):
    assert run(first, smuggling).code == 0
    edit_references(smuggling, change)
    failed = run("build", smuggling)
    assert failed.code == 1
    assert "fails the check 'unscreened-references'" in failed.err
    assert "tissue/real-1.png" in failed.err

    edit_references(smuggling, lambda rows: [row for row in rows if row["file"]])
    (tmp_path / "real/tissue/real-1.png").unlink()
    shutil.rmtree(smuggling.with_name(".sgh-cache"))
    result = built(smuggling)
    assert kept_out(result) == {"a-copy": ["copy"]}
    assert "a-copy" not in stems(result["finals"])
    assert run("verify", smuggling).code == 0


@pytest.mark.parametrize(("ending", "kind"), [("jfif", "JPEG"), ("jp2", "JPEG2000"), ("svs", "TIFF")])
def test_a_reference_with_a_rare_ending_is_screened(tmp_path, ending, kind):
    save(tmp_path / f"real/tissue/donor.{ending}", texture(1), format=kind)
    candidates = {"a-copy": texture(1)} | textures("good", [3])
    result = built(start(tmp_path, textures("real", [2]), candidates))
    assert (stems(result["finals"]), "copy" in kept_out(result)["a-copy"]) == (["good-3"], True)


def test_a_slide_among_the_references_fails_by_name(tmp_path):
    (tmp_path / "real/tissue").mkdir(parents=True)
    (tmp_path / "real/tissue/donor.ndpi").write_bytes(b"II*\0" + bytes(100))
    result = run("build", start(tmp_path, textures("real", [2]), textures("good", [3])))
    assert result.code == 1
    assert "'unscreened-references'" in result.err
    assert "tissue/donor.ndpi" in result.err


def test_git_stages_no_real_pixel_and_a_clone_verifies(smuggling, tmp_path):
    project, fields = smuggling.parent, [texture(1), texture(2)]
    built(smuggling)
    assert run("evaluate", smuggling).code == 0
    assert run("explain", smuggling, "tissue/a-copy.png").code == 0
    assert run("measure", tmp_path / "real", "--um-per-px", 0.5, "--overlay", project / "drawn").code == 0
    on_disk = [load(path) for path in project.rglob("build/**/*.png")]
    assert sum(any(shows(picture, field) for field in fields) for picture in on_disk) >= 2

    def staged_and_real():
        staged = commit_all(project)
        assert any(name.startswith("build/") for name in staged)
        assert not any(name.startswith("drawn/") for name in staged)
        return [name for name, picture in staged.items() if any(shows(picture, field) for field in fields)]

    assert staged_and_real() == []
    verify_clone(project, "--full")

    # The copy now takes a slot whose file git already tracks.
    built(without_rule(smuggling), code=1)
    assert staged_and_real() == []


def test_a_folders_name_does_not_ship_as_the_label(tmp_path):
    name = "heron_TCGA-CG-4460_2026-03-14"
    save(tmp_path / "real" / name / "TCGA-CG-4460" / "field.png", texture(1))
    save(tmp_path / "made" / name / "image.png", texture(2))
    manifest = init(tmp_path)
    edit_manifest(manifest, lambda data: data.update(package={"private_words": ["heron"]}))
    assert "TCGA-CG-4460" in run("build", manifest).text.partition("anonymous")[2]
    result = packaged(manifest)
    assert (result.code, manifest.with_name("out.zip").exists()) == (1, False)
    assert all(word in result.err for word in ("heron", "TCGA-CG-4460", "date"))


def test_init_says_when_it_assumes_the_references_scale(tmp_path):
    manifest = start(tmp_path, textures("real", [1, 2]), textures("good", [3]))
    folders = ("--references", tmp_path / "real", "--candidates", tmp_path / "made", "--um-per-px", 0.5)
    assert "2 references is not stated, and was assumed" in run("init", tmp_path / "again", *folders).out
    assert "assumed" not in run("init", tmp_path / "told", *folders, "--references-um-per-px", 0.25).out
    assert {row["um_per_px"] for row in read_table(tmp_path / "told/references.csv")} == {"0.25"}
    assert "The references' scale is assumed" in run("build", manifest).out


def test_init_refuses_candidates_among_the_references(tmp_path):
    save(tmp_path / "all/real.png", texture(1))
    save(tmp_path / "all/made/image.png", texture(2))
    folders = ("--references", tmp_path / "all", "--candidates", tmp_path / "all/made")
    result = run("init", tmp_path / "study", *folders, "--um-per-px", 0.5)
    assert (result.code, "counts as real tissue" in result.err) == (2, True)


def test_greyscale_builds_and_a_metric_that_needs_h_and_e_says_so(tmp_path):
    references, candidates = (
        {name: pixels[..., 1] for name, pixels in images.items()}
        for images in (textures("real", range(8)), textures("good", [11, 12]))
    )
    manifest = start(tmp_path, references, candidates)
    result = run("build", manifest)
    assert (result.code, "There is no envelope_d" in result.out, "H&E" in result.out) == (0, True, True)
    for bound, code in ((100, 1), ({"heldout": "min"}, 2)):
        filters = {"dense": {"metric": "nuclei_per_mm2", "min": bound}}
        edit_manifest(manifest, lambda data, filters=filters: data.update(selection={"filters": filters}))
        result = run("build", manifest)
        assert (result.code, "H&E" in result.err) == (code, True)


@pytest.mark.parametrize("name", ["S24-018832", "MRN0048213", "H2417"])
def test_a_record_number_does_not_ship_as_the_label(tmp_path, name):
    manifest = start(tmp_path, textures("real", [1]), textures("good", [2]), category=name)
    assert "a number like a record's" in run("build", manifest).out
    assert run("package", manifest, "-o", tmp_path / "out.zip").code == 1


def test_allowing_an_unlisted_reference_allows_no_copy_of_it(smuggling):
    edit_references(smuggling, delete_row)
    allowed = {"unscreened-references": {"reason": "One field is not listed."}}
    edit_manifest(smuggling, lambda data: data.update(allow=allowed))
    assert "copy" in kept_out(built(smuggling))["a-copy"]
    assert run("verify", smuggling).code == 0
    assert run("review", smuggling, "-o", smuggling.with_name("review")).code == 0
    save(smuggling.parent.with_name("real") / "tissue/real-1.png", texture(9))
    assert run("verify", smuggling, "--quick").code == 1


def test_the_gates_know_their_build_where_the_real_tissue_is_absent(smuggling, tmp_path):
    built(smuggling)
    shutil.rmtree(tmp_path / "real")
    assert run("gates", smuggling, "--json").json["built"] is True


def test_copies_are_not_measurable_against_mostly_tiny_references(tmp_path):
    references = textures("tiny", range(10, 16), side=64) | textures("real", [4])
    result = built(start(tmp_path, references, textures("good", [5])))
    assert outcomes(result, "copy") == ["not measurable"]
    assert "not-searched" in [limit["topic"] for limit in result["checks"]["limits"]]


@pytest.mark.parametrize("file", ["donor.gif", "fields.zip"])
def test_a_final_stays_out_of_git_while_real_tissue_cannot_be_read(smuggling, tmp_path, file):
    save(tmp_path / "real" / file, texture(3), format="GIF" if file.endswith("gif") else "PNG")
    result = run("build", smuggling)
    assert (result.code, f"../real/{file}" in result.err) == (1, True)
    assert result.err.index("Give all real tissue a row") < result.err.index("under `allow`")
    assert commit_all(smuggling.parent) == {}


def test_a_rare_format_is_noticed_without_reference_folders(smuggling, tmp_path):
    edit_manifest(smuggling, lambda data: data.pop("reference_folders"))
    save(tmp_path / "real/tissue/left-out-on-purpose.png", texture(8))
    built(smuggling)
    save(tmp_path / "real/tissue/donor.jfif", texture(3), format="JPEG")
    result = run("build", smuggling)
    assert (result.code, "donor.jfif" in result.err) == (1, True)


def test_a_known_copy_stays_one_in_a_manifest_of_another_folder(smuggling, tmp_path):
    built(smuggling)
    edit_references(smuggling, delete_row)
    (tmp_path / "real/tissue/real-1.png").unlink()
    (tmp_path / "second").mkdir()
    (tmp_path / "second/study.yaml").write_text("extends: ../study/study.yaml\n")
    assert kept_out(built(tmp_path / "second/study.yaml")) == {"a-copy": ["copy"]}


def test_no_example_of_a_licence_or_a_card_ships_when_its_lines_are_only_uncommented(tmp_path):
    manifest = start(tmp_path, textures("real", [1]), textures("made", [2]), "--count", 1)
    head, start_of_examples, examples = manifest.read_text().partition("# sources:")
    manifest.write_text(head + re.sub(r"(?m)^# (?![A-Z])", "", start_of_examples + examples))
    result = run("build", manifest)
    assert result.code == 2
    blank = re.findall(r"'(\w+)' is missing or blank", result.err)
    assert blank == ["licence", "licence", "title", "method", "intended_use", "not_for", "licence"]
