"""Every report of a build."""

from sgh_build.pipeline.stages.run import BuildOutcome, Files
from sgh_build.report.data import account_of
from sgh_build.report.document import Document
from sgh_build.report.html import as_html
from sgh_build.report.markdown import as_markdown
from sgh_build.report.pages import ACCOUNT
from sgh_build.report.pages.pictures import picture_index
from sgh_build.report.pages.screens import screen_results
from sgh_build.report.pages.selection import figures, selection_report
from sgh_build.report.pictures import PictureSet
from sgh_build.study.records.lock import record_bytes
from sgh_build.study.records.report_data import ReportData


def report_files(outcome: BuildOutcome) -> tuple[ReportData, Files]:
    """The account, and its files: itself, the documents and figures written from it alone, and pictures."""
    album = PictureSet(outcome.bench)
    account = account_of(outcome, album)
    files: Files = {ACCOUNT: record_bytes(account), **figures(account), **album.files()}
    for page in (selection_report, screen_results, picture_index):
        files |= document_files(page(account))
    return account, files


def document_files(document: Document) -> dict[str, bytes]:
    return {f"{document.name}.md": as_markdown(document), f"{document.name}.html": as_html(document)}
