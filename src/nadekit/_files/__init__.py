"""Files to typed tables, and tables to files."""

from nadekit._files.reading import read_file, read_table
from nadekit._files.request import KnownColumn, KnownTable, ReadOptions
from nadekit._files.table import FileTable
from nadekit._files.writing import write_table

__all__ = [
    "FileTable",
    "KnownColumn",
    "KnownTable",
    "ReadOptions",
    "read_file",
    "read_table",
    "write_table",
]
