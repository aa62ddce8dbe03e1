"""The files of a build's report."""

from sgh_build.base.document import Document, Plot
from sgh_build.base.document.html import as_html
from sgh_build.base.document.markdown import as_markdown
from sgh_build.base.document.svg import as_svg
from sgh_build.pipeline.stages.run import BuildOutcome, Files
from sgh_build.report.data import report_data_of
from sgh_build.report.pages import REPORT_DATA_FILE
from sgh_build.report.pages.pictures import picture_index
from sgh_build.report.pages.screens import screen_results
from sgh_build.report.pages.selection import selection_report
from sgh_build.report.pictures import PictureSet
from sgh_build.study.records.lock import record_bytes
from sgh_build.study.records.report_data import ReportData


def report_files(outcome: BuildOutcome) -> tuple[ReportData, Files]:
    """Return the report's data and its files: that data, the pages and plots made from it, and pictures."""
    picture_set = PictureSet(outcome.context)
    report = report_data_of(outcome, picture_set)
    files: Files = {REPORT_DATA_FILE: record_bytes(report), **picture_set.files()}
    for page in (selection_report, screen_results, picture_index):
        files |= document_files(page(report))
    return report, files


def document_files(document: Document) -> dict[str, bytes]:
    """Return a document as Markdown and as HTML, and its plots as SVG, by path."""
    plots = {block.path: as_svg(block) for block in document.blocks if isinstance(block, Plot)}
    return {f"{document.name}.md": as_markdown(document), f"{document.name}.html": as_html(document), **plots}
