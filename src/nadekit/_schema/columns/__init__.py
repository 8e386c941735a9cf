"""The column types. Each one learns its columns from a summary, and encodes and decodes them."""

from nadekit._schema.columns.base import Column, IgnoredColumn
from nadekit._schema.columns.binary import BinaryColumn
from nadekit._schema.columns.categorical import CategoricalColumn
from nadekit._schema.columns.date import DateColumn
from nadekit._schema.columns.duration import DurationColumn, TimeColumn
from nadekit._schema.columns.numeric import IntegerColumn, RealColumn, SpikedColumn

# A column whose kind is not declared gets the first type that detects it.
COLUMN_TYPES: list[type[Column]] = [
    BinaryColumn,
    CategoricalColumn,
    RealColumn,
    SpikedColumn,
    IntegerColumn,
    DateColumn,
    TimeColumn,
    DurationColumn,
    IgnoredColumn,
]
