"""What the documents share."""

from sgh_build.records.account import Account
from sgh_build.report.document import Alarm, Block, Notice, Strong, left_out
from sgh_build.values import counted

ACCOUNT = "SELECTION.json"
REPORT_PAGE = "SELECTION"
RESULTS_PAGE = "screens/RESULTS"
INDEX_PAGE = "doc/index"

_FAULTS_SHOWN = 20


def real_tissue_warning(account: Account) -> list[Block]:
    if len(account.references.without_file) == account.references.total:
        return []
    advice = (
        "They lie in its folder real/, which git leaves out, so a clone shows none of them. Share that "
        "folder only as you may share those fields. No package includes it."
    )
    return [Notice((Strong("This build folder holds crops of the real reference fields."), advice))]


def failure(account: Account) -> list[Block]:
    faults = account.failed_checks
    if not faults:
        return []
    verdict = Alarm(f"This build fails {counted(len(faults), 'check')} and cannot be packaged.")
    return [
        Notice(verdict, faults[:_FAULTS_SHOWN], is_alarm=True),
        *left_out(len(faults), ACCOUNT, _FAULTS_SHOWN),
    ]


def titled(account: Account, metric: str) -> str:
    """A metric's name, which says so wherever its values are only declared."""
    return f"{metric} (declared)" if metric in account.declared else metric
