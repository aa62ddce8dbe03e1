"""A build stays sound under a release that renames its classes or rewords its report."""

from importlib import import_module

import pytest

from sgh_build.commands.verify import retrace
from sgh_build.pipeline.steps import Step
from sgh_build.pipeline.steps.generate import Generate
from sgh_build.report import WORDING, data, writing
from tests.projects import run


def subclasses(base):
    return [found for child in base.__subclasses__() for found in (child, *subclasses(child))]


def test_every_step_that_can_run_has_a_kind_of_its_own():
    for module in ("sgh_build.commands.evaluate.measuring", "sgh_build.commands.evaluate.contact_sheets"):
        import_module(module)

    kinds = [vars(step)["kind"] for step in subclasses(Step) if "run" in vars(step) or "kind" in vars(step)]
    assert len(kinds) == len(set(kinds)) >= 20


def test_renaming_a_steps_class_changes_no_recipe(forger):
    name, Generate.__name__ = Generate.__name__, "Renamed"
    try:
        assert run("verify", forger.manifest).code == 0
    finally:
        Generate.__name__ = name


@pytest.fixture
def reworded(monkeypatch):
    """A release that changes every page, and the sentences that `SELECTION.json` quotes."""
    as_markdown, caveats = writing.as_markdown, data.caveats
    monkeypatch.setattr(retrace, "WORDING", WORDING + 1)
    monkeypatch.setattr(writing, "as_markdown", lambda document: as_markdown(document) + b"More words.\n")
    monkeypatch.setattr(
        data,
        "caveats",
        lambda *given: [caveat.model_copy(update={"text": "Other words."}) for caveat in caveats(*given)],
    )


@pytest.mark.usefixtures("reworded")
def test_a_reworded_report_leaves_an_older_build_passing(forger):
    result = run("verify", forger.manifest, "--json")
    assert result.code == 0, result.text
    assert any("only held to their sums" in note for note in result.json["notes"])


@pytest.mark.usefixtures("reworded")
def test_its_figures_are_still_checked(forger):
    forger.edit_json(forger.build / "SELECTION.json", lambda report: report.update(candidates=999))
    forger.reseal()
    result = run("verify", forger.manifest, "--json")
    assert result.code == 1
    assert [fault["path"] for fault in result.json["faults"]] == ["build/study/SELECTION.json"]


def test_claiming_a_wording_that_is_yet_to_come_hides_no_doctored_page(forger):
    forger.replace("build/study/SELECTION.md", "calm", "kind")
    forger.edit_lock(lambda lock: lock.update(wording=WORDING + 1))
    forger.reseal()
    assert run("verify", forger.manifest).code == 4
