"""How large a table may be."""

from sgh_build.errors import BadInput
from sgh_build.files.reading import MIB

MAX_BYTES = 128 * MIB
"""Of the file, and of a workbook once unpacked."""
MAX_ROWS = 2**20
"""As many as a spreadsheet holds, titles and empty rows included."""
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000


def check_extent(name: str, *, rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise BadInput(
            f"{name}: over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
            "Split the table, or remove the columns that are not used."
        )
