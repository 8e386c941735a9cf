"""Read numbers in either decimal convention."""

import polars as pl

from nadekit._errors import Setting
from nadekit._files.common.cells import UNIT, TextColumn, is_ascii, without

_MARK_NAMES = {".": "point", ",": "comma"}
# 1.234 and 1,234 are numbers in both conventions, a thousand times apart.
AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_FRACTION = r"^[-+]?[0-9]*[.,][0-9]+$"
# Accountants write a negative amount in brackets, or with the sign last.
_ACCOUNTING = r"^\(([^-+()]+)\)$|^([0-9][0-9.,' ]{2,})-$"
# In prices such as 15,- the dash stands for the cents, and is no sign.
NO_CENTS = "([0-9][.,])[-\u2013]$"
_LARGEST_EXACT = 2**53


def _pattern(decimal: str) -> str:
    group = "," if decimal == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+"
    grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (decimal == ".")  # As in India: 12,34,567.
    digits = rf"(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"^[-+]?(?:{digits}(?:[eE][-+]?\d+)?|(?i:inf|infinity))$".replace(r"\d", "[0-9]")


_PATTERNS = {decimal: _pattern(decimal) for decimal in _MARK_NAMES}


def plain_numbers(cells: pl.Series, decimal: str | None) -> pl.Series | None:
    """The fast path: the values if all cells are numbers that Polars can cast, else None."""
    if cells.head(20).cast(pl.Float64, strict=False).null_count() > cells.head(20).null_count():
        return None
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() == cells.null_count():
        is_one_digit = cells.str.len_bytes().max() == 1
        return whole if is_one_digit or not _has_leading_zeros(cells).any() else None
    real = cells.cast(pl.Float64, strict=False)
    if decimal != "." or real.null_count() > cells.null_count() or real.is_nan().any():
        return None
    return None if (real == real.floor()).all() else real


def _has_leading_zeros(text: pl.Series) -> pl.Series:
    suspects = text.str.starts_with("0") & (text.str.len_bytes() > 1)
    return text.str.contains(r"^0[0-9]+$") if suspects.any() else suspects


def looks_numeric(text: pl.Series) -> pl.Series:
    bare = _bare(text)
    return bare.str.contains(_PATTERNS["."]) | bare.str.contains(_PATTERNS[","])


def decimal_votes(text: pl.Series) -> dict[str, pl.Series]:
    """For each decimal mark, the cells that are numbers with that mark alone."""
    bare = _bare(text)
    point, comma = (bare.str.contains(_PATTERNS[mark]) for mark in ".,")
    return {".": point & ~comma, ",": comma & ~point}


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Int64 if every number is whole, else Float64. A cell that is no number becomes null."""
    digits = _digits(_bare(text), decimal)
    whole = digits.cast(pl.Int64, strict=False)
    if whole.null_count() == digits.null_count():
        return whole
    real = digits.cast(pl.Float64, strict=False)
    return real.cast(pl.Int64) if _is_whole(real).all() else real


def are_codes(text: pl.Series) -> bool:
    """Whether numbers would lose digits: leading zeros, or more digits than Int64 holds."""
    return is_code(text).any() and not text.str.contains(_FRACTION).any()


def traits(text: pl.Series) -> list[pl.Series]:
    """Every property of a numeric cell that affects how its column is read."""
    bare = _bare(text)
    found = [is_code(text), bare.str.contains(AMBIGUOUS)]
    found += [text.str.replace_all("[0-9]+", "0")]
    for digits in (text, *(_digits(bare, decimal) for decimal in _MARK_NAMES)):
        real = digits.cast(pl.Float64, strict=False)
        found += [digits.cast(pl.Int64, strict=False).is_null(), _is_whole(real)]
        found += [real == real.floor()]
    return found


def plain_traits(text: pl.Series) -> list[pl.Series]:
    """As `traits`, for numbers such as -12 and 3.5."""
    has_point = text.str.contains(".", literal=True)
    return [has_point, text.str.contains(AMBIGUOUS), _is_whole(text.cast(pl.Float64))]


def choose_decimal(column: TextColumn, elsewhere: str | None, separator: str | None) -> str:
    """The column's decimal mark: by its own cells, else by the file's other columns."""
    if mark := column.majority(decimal_votes(column.text)):
        if mark == "," == separator:
            note = "is read with a decimal comma. If it is a label, give "
            column.warn(column.text.str.contains(","), note, column.remedy("categorical"), ".")
        return mark
    ambiguous = _bare(column.text).str.contains(AMBIGUOUS)
    has_comma = (ambiguous & column.text.str.contains(",", literal=True)).any()
    if has_comma and elsewhere is None:
        problem = "may have a decimal comma or a thousands separator. Give "
        comma, point = Setting("decimal", ","), Setting("decimal", ".")
        remedy = (comma, " for the first, or ", point, " for the second.")
        raise column.error(ambiguous, problem, *remedy)
    mark = elsewhere or "."
    is_doubtful = has_comma != (mark == ",") or (elsewhere is None and separator in (";", "\t"))
    if is_doubtful and ambiguous.any():
        value = parse_numbers(column.text, mark).filter(ambiguous)[0]
        note = f"is read as {value}, taking the {_MARK_NAMES[mark]} as the decimal mark. "
        other = Setting("decimal", "," if mark == "." else ".")
        column.warn(ambiguous, note, "If that is wrong, give ", other, ".")
    return mark


def check_units(column: TextColumn, in_training: str | None) -> None:
    """Warn that a currency or per cent sign is dropped. Raise if it differs from the others."""
    units = column.text.str.extract(f"({UNIT})")
    first = next(iter(units.drop_nulls().head(1)), "")
    # A plain 0.5 among percentages may mean 50%, but a plain amount may lack its currency.
    trained = in_training is not None and (in_training or first == "%")
    wanted = in_training if trained else first
    odd = units.ne_missing(wanted) & column.text.is_not_null() if wanted == "%" else units != wanted
    if odd.any() and trained:
        was = f"in {wanted}" if wanted else "plain numbers"
        problem = f"differs in its unit from training, where the cells were {was}. Convert it."
        raise column.error(odd, problem)
    if odd.any():
        raise column.error(odd, f"is not in {first}, as other cells are. Write them in one unit.")
    column.warn(units.is_not_null(), f"and the like are read as numbers, without the {first}.")


def _digits(bare: pl.Series, decimal: str) -> pl.Series:
    """Numbers as Polars reads them, and nulls for all else."""
    bare = without(bare, ~bare.str.contains(_PATTERNS[decimal]))
    # Without its .0, a long integer is read exactly.
    digits = bare.str.replace_all(f"[{decimal}]0*$|[., '&&[^{decimal}]]", "")
    return digits.replace(["", "-", "+"], "0").str.replace(",", ".", literal=True)


def _is_whole(real: pl.Series) -> pl.Series:
    return (real == real.floor()) & (real.abs() <= _LARGEST_EXACT)


def is_code(text: pl.Series) -> pl.Series:
    too_long = text.str.contains("^[0-9]{19,}$") & text.cast(pl.Int64, strict=False).is_null()
    return _has_leading_zeros(text) | too_long


def _bare(text: pl.Series) -> pl.Series:
    """The text with ASCII digits and signs, and without its unit."""
    if not is_ascii(text):
        # NFKC would turn 10 with a superscript 2 into 102.
        wide = [chr(0xFEE0 + code) for code in b"0123456789+-.,"]
        text = text.str.replace_many([*wide, *"\u2212\u2019\u2009"], [*"0123456789+-.,-' "])
        text = text.str.replace("^\u2013", "-")
    if text.str.contains(UNIT).any():
        text = text.str.replace(rf"^([-+(]?){UNIT} ?| ?{UNIT}(\)?)$", "$1$2")
    if text.str.contains("[-)\u2013]$").any():
        text = text.str.replace(NO_CENTS, "$1").str.replace(_ACCOUNTING, "-$1$2")
    return text
