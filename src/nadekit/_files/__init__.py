"""Files to typed tables, and tables to files."""

from nadekit._files.common.request import KnownColumn, KnownTable, ReadOptions, Request
from nadekit._files.reading import Scan, read_file, read_table, scan_file
from nadekit._files.table import FileTable
from nadekit._files.writing import write_table

__all__ = [
    "FileTable",
    "KnownColumn",
    "KnownTable",
    "ReadOptions",
    "Request",
    "Scan",
    "read_file",
    "read_table",
    "scan_file",
    "write_table",
]
