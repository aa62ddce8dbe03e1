"""Tables as spreadsheets save them, read into text cells, and the one form in which they are written."""

from sgh_build.files.names import locate, relative_path
from sgh_build.files.tables.table import Table, read_table
from sgh_build.files.tables.writing import table_bytes

__all__ = ["Table", "locate", "read_table", "relative_path", "table_bytes"]
