"""Small protocols for tests, and signing an exception with a throwaway key."""

import hashlib
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from sgh_build.base.project import Project
from sgh_build.gates import store
from sgh_build.gates.definition import EXCEPTION
from sgh_build.protocol.exception_signing import draft, request_exception
from tests.projects import run, write_table, write_yaml
from tests.signing import make_key, signed_by

MANIFESTS = Path(__file__).resolve().parents[2] / "manifests"
HEAD = {"schema": "sgh-build/protocol/1", "name": "bars"}


def example(name, folder):
    return Path(shutil.copytree(MANIFESTS / name, folder / name))


def resamples(units, count, seed):
    """The draws as the manual defines them, in plain integers."""
    words = np.random.PCG64(seed).random_raw((count, units)).tolist()
    return [[(word >> 32) * units >> 32 for word in row] for row in words]


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_scores(folder, **scores):
    """Each keyword is a candidate, with its scores for the units u0, u1 and so on."""
    rows = [
        {"unit": f"u{number}", "candidate": name, "score": score}
        for name, own in scores.items()
        for number, score in enumerate(own)
    ]
    write_table(folder / "scores.csv", rows)


def gate(clauses, candidate="new", comparator="old"):
    files = {"scores": "scores.csv", "panel": "panel.csv"}
    return {"candidate": candidate, "comparator": comparator, **files, "clauses": clauses}


def evidence_protocol(folder, clauses, new, old, strata=None, **keys):
    """One gate, `advance`, of `new` against `old`. Even units are in one stratum, and odd ones in another."""
    strata = strata or ["ab"[number % 2] for number in range(len(old))]
    write_table(
        folder / "panel.csv", [{"unit": f"u{at}", "stratum": stratum} for at, stratum in enumerate(strata)]
    )
    write_scores(folder, new=new, old=old)
    return write_yaml(folder / "protocol.yaml", HEAD | {"evidence": {"advance": gate(clauses)}} | keys)


def sealed_protocol(folder, *, needed=40, outcomes=None, **keys):
    """Forty patients, of whom the later die sooner. `risk` and `stage` both say so, and `noise` does not.

    Each has a good field and a poor one. One more patient has no good field, so the coverage holds if
    `needed` is at most 40.
    """
    patients = [
        {
            "patient": f"p{number:02}",
            "risk": number + 7 * (number % 3),
            "stage": number // 10,
            "noise": number * 17 % 11,
        }
        for number in range(41)
    ]
    fields = [
        {
            "field": f"p{number:02}-{at}",
            "patient": f"p{number:02}",
            "quality": quality,
            "atypia": number if at == 0 else -number,
        }
        for number in range(41)
        for at, quality in enumerate((0.9 if number < 40 else 0.3, 0.2))
    ]
    write_table(folder / "patients.csv", patients)
    write_table(folder / "fields.csv", fields)
    if outcomes is None:
        rows = [
            {"patient": f"p{number:02}", "time": 100 - 2 * number, "event": int(number % 4 > 0)}
            for number in range(41)
        ]
        write_table(folder / "outcomes.csv", rows)
    else:
        (folder / "outcomes.csv").write_bytes(outcomes)
    sealed = {
        "patients": "patients.csv",
        "fields": ["fields.csv"],
        "accept": {"good": {"metric": "quality", "min": 0.5}},
        "coverage": {"fields": 1, "patients": needed},
        "outcomes": {"file": "outcomes.csv", "sha256": sha256(folder / "outcomes.csv")},
        "analyses": {"primary": analysis("risk")},
    }
    return write_yaml(folder / "protocol.yaml", HEAD | {"bootstrap": {"draws": 200}, "sealed": sealed | keys})


def analysis(score, higher_is="worse", control="stage", horizon=90):
    return {
        "score": score,
        "higher_is": higher_is,
        "horizon": horizon,
        "control": {"score": control, "higher_is": "worse"},
    }


def frozen(path):
    assert run("freeze", path).code == 0
    return path


def result(path, *options):
    return run("protocol", path, "--json", *options).json


def clauses_of(path, place=0):
    return {clause["name"]: clause for clause in result(path)["gates"][place]["clauses"]}


def listed_key(path, folder, *options):
    key = make_key(folder / "keys")
    assert run("protocol", "add-signer", path, "--name", key.name, "--key", key.public, *options).code == 0
    return key


def sign_exception(path, key, gate_name, clause, reason="Accepted for this test.", time=None):
    exception_request = request_exception(path, gate_name, clause)
    drafted = draft(exception_request, reason, signer=key.name, time=time or datetime.now(UTC))
    return store.add_statement(Project(path), EXCEPTION, signed_by(key, drafted, EXCEPTION))
