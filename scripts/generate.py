"""Writes the files that are generated from the code. With --check, it names those that are out of date."""

import json
import pkgutil
import sys
from pathlib import Path

from click.testing import CliRunner

from scripts import reference
from sgh_build.cli import main as cli
from sgh_build.study.schemas import manifest_schema, schema_of

ROOT = Path(__file__).resolve().parents[1]

WRITTEN = {
    "lock": "study.records.lock:LockFile",
    "provenance": "study.records.provenance:Provenance",
    "overlay": "study.records.provenance:OverlayRecord",
    "organisms": "overlays.organisms:OrganismSidecar",
    "selection": "study.records.report_data:ReportData",
    "fits": "study.records.report_data:Fits",
    "history": "study.records.history:Chain",
    "statement": "gates.statement:Statement",
    "annex": "gates.statement:Annex",
    "sitting": "gates.statement:Sitting",
    "twins": "gates.rejected_images:TwinVerdicts",
    "note": "gates.result:Note",
    "package": "study.shipping:PackageContents",
    "crate": "study.shipping.files:Crate",
    "blind-key": "gates.blind_test:BlindKey",
    "blind-score": "gates.blind_test:BlindScore",
    "adapter": "generators.diffusion.networks:AdapterRecord",
    "receipt": "package.receipt:Receipt",
    "names": "study.records.name_map:NameMap",
}
PRINTED = {
    "select": "study.rule.result:Selection",
    "explain": "commands.explain:CandidateReport",
    "explain-slot": "commands.explain:SlotReport",
    "explain-patient": "commands.withdrawal:PatientReport",
    "build-dry-run": "commands.build.dry_run:BuildPlan",
    "diff": "commands.diff.result:Diff",
    "verify": "commands.verify.result:Audit",
    "verify-package": "package.check:PackageCheck",
    "gates": "gates.result:GateReport",
    "package": "package.writing:PackageResult",
    "protocol": "protocol.result:ProtocolResult",
    "freeze": "protocol.freezing:DecisionLog",
    "cache": "commands.cache:CacheReport",
    "review": "review.writing:ReviewResult",
    "review-blind": "review.blind:BlindTest",
    "gates-import": "gates.importing:ImportResult",
    "evaluate": "commands.evaluate.result:Evaluation",
    "screen": "commands.screen:ScreenReport",
}
READ = {
    "protocol": "protocol:Protocol",
    "layer": "protocol.cohort:LogisticLayer",
    "answers": "gates.answer_file:AnswerFile",
    "blind-answers": "gates.blind_test:BlindAnswers",
}


def schemas():
    yield "manifest", manifest_schema()
    for prefix, models, mode in (
        ("", READ, "validation"),
        ("", WRITTEN, "serialization"),
        ("output/", PRINTED, "serialization"),
    ):
        for name, model in models.items():
            yield prefix + name, schema_of(pkgutil.resolve_name(f"sgh_build.{model}"), mode)


def pending_gates():
    return CliRunner().invoke(cli, ["gates", "manifests/sgh-2026/swapped.yaml", "--markdown"]).stdout


def generated():
    texts = {
        f"schemas/{name}.schema.json": json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
        for name, schema in schemas()
    }
    texts |= {f"docs/reference/{name}.md": text for name, text in reference.pages().items()}
    return texts | {"PENDING_HUMAN_GATES.md": pending_gates()}


def main():
    wanted = {ROOT / name: text.encode() for name, text in generated().items()}
    outdated = [path for path, data in wanted.items() if not path.exists() or path.read_bytes() != data]
    left_over = set((ROOT / "schemas").rglob("*.json")) - wanted.keys()
    if "--check" in sys.argv and (outdated or left_over):
        names = ", ".join(str(path.relative_to(ROOT)) for path in (*outdated, *left_over))
        sys.exit(f"Out of date: {names}. Run: make generated")
    for path in outdated:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(wanted[path])
    for path in left_over:
        path.unlink()


if __name__ == "__main__":
    main()
