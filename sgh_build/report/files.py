"""Every report of a build."""

from sgh_build.pipeline.outcome import Files, Outcome
from sgh_build.records.account import Account
from sgh_build.records.storage import record_bytes
from sgh_build.report.accounting import account_of
from sgh_build.report.album import Album
from sgh_build.report.document import Document
from sgh_build.report.html import as_html
from sgh_build.report.markdown import as_markdown
from sgh_build.report.pages.common import ACCOUNT
from sgh_build.report.pages.figures import figures
from sgh_build.report.pages.index import picture_index
from sgh_build.report.pages.results import screen_results
from sgh_build.report.pages.selection import selection_report


def report_files(outcome: Outcome) -> tuple[Account, Files]:
    """The account, and its files: itself, the documents and figures written from it alone, and pictures."""
    album = Album(outcome.bench)
    account = account_of(outcome, album)
    files: Files = {ACCOUNT: record_bytes(account), **figures(account), **album.files()}
    for page in (selection_report, screen_results, picture_index):
        files |= document_files(page(account))
    return account, files


def document_files(document: Document) -> dict[str, bytes]:
    return {f"{document.name}.md": as_markdown(document), f"{document.name}.html": as_html(document)}
