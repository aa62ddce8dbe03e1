"""`SELECTION`: the whole account, with what matters most first."""

from collections.abc import Iterator

from sgh_build.history.chain import SHORT
from sgh_build.records.account import Account
from sgh_build.report.caveats import decision_logs
from sgh_build.report.document import (
    Alarm,
    Block,
    Bullets,
    Cell,
    Document,
    Heading,
    Link,
    Notice,
    Paragraph,
    Strong,
    table,
)
from sgh_build.report.pages import checks, choice, evidence
from sgh_build.report.pages.common import ACCOUNT, REPORT_PAGE, RESULTS_PAGE, failure, real_tissue_warning
from sgh_build.report.pages.results import screens_in_brief
from sgh_build.values import counted


def selection_report(account: Account) -> Document:
    sections = (
        *(_opening, _limits, evidence.finals, checks.checks, checks.kept_out, _screens),
        *(evidence.against_real, evidence.overlays, evidence.classes),
        *(choice.pool, choice.funnel, choice.ladder, choice.by_hand, _history, _sources, _terms),
    )
    blocks = [block for section in sections for block in section(account)]
    return Document(REPORT_PAGE, f"{account.name}: selection report", blocks)


def _opening(account: Account) -> Iterator[Block]:
    canvas = account.canvas
    yield Paragraph(
        f"From a pool of {account.candidates} candidate{'' if account.candidates == 1 else 's'}, this "
        f"build selects {counted(len(account.finals), 'synthetic image')} (the finals) in "
        f"{counted(len(account.categories), 'category', 'categories')}, at {canvas.width}×{canvas.height} px "
        f"and {canvas.um_per_px:g} µm/px. A label is the intended category, and no diagnosis."
    )
    yield from failure(account) or [
        Notice(
            (
                Strong("No automatic check failed."),
                "Whether the images are plausible and may be released is for people to sign, and this "
                "report does not show signatures.",
            )
        )
    ]
    yield from real_tissue_warning(account)


def _limits(account: Account) -> Iterator[Block]:
    if account.caveats:
        yield Heading("Limits")
        yield Bullets([(Strong(f"{it.title}."), it.text) for it in account.caveats])


def _screens(account: Account) -> Iterator[Block]:
    yield Heading("Screens")
    yield from screens_in_brief(account)
    yield Paragraph(
        (
            Link("The screens' results", f"{RESULTS_PAGE}.md"),
            "say what each one covers, and show every finding beside the real field. What they cannot show:",
        )
    )
    yield Bullets([(Strong(f"{it.part.name}:"), it.cannot_show, *it.notes) for it in account.screens])


def _history(account: Account) -> Iterator[Block]:
    logs = decision_logs(account)
    if logs:
        yield Heading("Freeze and amendments")
        yield Paragraph(
            "Each entry holds the digest of the one before it. That proves their order, and no date."
        )
    for what, log in logs.items():
        rows: list[list[Cell]] = [
            [
                (Strong(it.title), Alarm(it.afterwards) if it.afterwards else ""),
                it.reason,
                "; ".join(line.rstrip(".") for line in it.details),
                it.sha256[:SHORT] if it.sha256 else "",
            ]
            for it in log
        ]
        yield Heading(f"The {what}", 3)
        yield from table(["step", "reason", "what changed", "entry"], rows, rest_in=ACCOUNT)
    if "protocol" in logs:
        yield Paragraph("A failed clause stays failed here. sgh-build protocol shows any signed exception.")


def _sources(account: Account) -> Iterator[Block]:
    yield Heading("Sources and licences")
    rows: list[list[Cell]] = [
        [
            it.name,
            (it.source.licence, Alarm(f"Check: {it.concern}.") if it.concern else ""),
            ", ".join(["references"] * it.source.references + sorted(it.source.arms)) or None,
            it.source.attribution,
        ]
        for it in sorted(account.sources, key=lambda it: not it.concern)
    ]
    yield from table(["source", "licence", "used for", "attribution"], rows, rest_in=ACCOUNT)
    if rows:
        yield Paragraph("Licences are as the manifest names them. Their texts were not read.")
    if account.without_source:
        yield Notice(Alarm("Sources are missing."), account.without_source, is_alarm=True)


def _terms(account: Account) -> Iterator[Block]:
    yield Heading("Metrics")
    declared = dict.fromkeys(
        account.declared, Strong("Only declared: read from a table, and never measured.")
    )
    meanings: dict[str, Cell] = {**account.definitions, **declared}
    yield from table(["metric", "meaning"], list(meanings.items()), rest_in=ACCOUNT)
    yield Paragraph(
        (
            "Every figure in this report is computed from the build's records, and is kept in",
            Link(ACCOUNT, ACCOUNT),
            "for programs. An audit (sgh-build verify) writes the report again and compares it.",
        )
    )
