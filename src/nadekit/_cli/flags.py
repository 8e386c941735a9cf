"""Arguments and flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DataFile = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, Parquet, xlsx, .npy, .npz, LIBSVM, .amat or ARFF file, a folder "
        "of CSV or Parquet files, or - for standard input. FILE:NAME picks an array "
        "or a sheet.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by nadekit fit.")]
TableOutput = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        readable=False,
        help="A .csv, .tsv, .csv.gz or .parquet file. Default: CSV on standard output.",
    ),
]
FormulaGuard = Annotated[
    bool,
    Option(
        "--formula-guard/--no-formula-guard",
        help="Put an apostrophe before CSV text that a spreadsheet would run as a formula.",
    ),
]
Seed = Annotated[
    int | None, Option(metavar="N", min=0, max=2**32 - 1, help="Makes the result repeatable.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No progress or summary. Notes still appear.")]
Where = Annotated[
    str | None, Option(metavar="CONDITION", help="SQL that every row shall meet, as in 'age > 60'.")
]
Kinds = Annotated[
    list[str] | None,
    Option(
        metavar="COL=KIND",
        help="A kind such as categorical, real, whole, date or time. Repeatable.",
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Do the work on the Dask cluster at this address.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda or one such as cuda:1. For a NADE only.")
]


def _text_flag(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help)]


_READING_FLAGS = {
    "format": _text_flag("NAME", "csv, tsv, parquet, xlsx, npy, npz, libsvm, amat or arff."),
    "separator": _text_flag("CHAR", "What separates cells: one character, tab or space."),
    "decimal": _text_flag("CHAR", "The decimal mark: a point or a comma."),
    "header": Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ],
    "encoding": _text_flag("NAME", "The text encoding, such as cp1251 or shift_jis."),
    "date_order": _text_flag("ORDER", "How to read 01/02/2024: dmy, mdy or ymd."),
    "blanks": Annotated[
        list[str] | None,
        Option("--blank", metavar="TEXT", help="A cell that stands for a blank. Repeatable."),
    ],
    "unreadable": _text_flag("MODE", "Other text among numbers or dates: error or blank."),
    "footer": Annotated[
        bool | None,
        Option("--footer/--no-footer", help="Whether last rows like totals or notes are skipped."),
    ],
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that settle an ambiguous file. They arrive as the keyword `reading`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from nadekit._files.common.request import ReadOptions

        options = {name: arguments.pop(name) for name in _READING_FLAGS}
        command(**arguments, reading=ReadOptions(**options))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in _READING_FLAGS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
    return run
