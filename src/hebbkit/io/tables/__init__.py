"""Tables as people save them."""

from hebbkit.io.tables.messages import TableError
from hebbkit.io.tables.names import find_column
from hebbkit.io.tables.reading import read_chunks, read_table
from hebbkit.io.tables.writing import write_table

__all__ = ["TableError", "find_column", "read_chunks", "read_table", "write_table"]
