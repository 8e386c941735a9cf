"""Learn how a column's values are written, and write new values in the same way."""

import re

import polars as pl

from nadekit._files.common.cells import UNIT, is_placeholder, nameless, tidy
from nadekit._files.common.request import Spelling
from nadekit._files.types import dates, numbers
from nadekit._frames import zones

_BOOLEANS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))
_N_EXAMPLES = 20  # Of each length and sign.
_TOKEN = rf"(?i)\d+|{dates.MONTH}|[ap]m"
# The ways to write each field of a date. Of those that fit equally well, the first wins.
_DIRECTIVES = {"y": "Y y", "m": "m -m b B ^b ^B", "d": "d -d", "H": "H -H I -I", "M": "M", "S": "S"}
_DIRECTIVES |= {"f": "3f 6f", "p": "p P"}


def spelling_of(values: pl.Series, cells: pl.Series) -> Spelling:
    """What the text `cells`, which was read as `values`, shows of its spelling."""
    values, cells, found = nameless(values), nameless(cells), Spelling()
    if values.has_nulls() and is_placeholder(blank := cells[values.is_null().arg_max() or 0] or ""):
        found["blank"] = blank
    if values.dtype == pl.String or values.null_count() == len(values):
        return found
    if values.dtype.is_integer() and cells.cast(pl.Int64, strict=False).equals(values):
        return found | {"unit": ""}
    frame = pl.DataFrame({"value": values, "cell": cells}).drop_nulls()
    value, keys = pl.col("value"), [pl.col("cell").str.len_bytes()]
    keys += [value.dt.day() == value.dt.month()] * (values.dtype in (pl.Date, pl.Datetime))
    keys += [value < 0] * values.dtype.is_numeric()
    values, cells = frame.filter(pl.int_range(pl.len()).over(keys) < _N_EXAMPLES)
    cells = tidy(cells)
    if values.dtype == pl.Boolean or cells.str.contains("^(?i:true|false|yes|no|[tfyn])$").all():
        words = next((pair for pair in _BOOLEANS if cells[0].lower() in pair), _BOOLEANS[-1])
        case = str.upper if cells[0].isupper() else str.title if cells[0].istitle() else str.lower
        return found | {"words": list(map(case, words))}
    if values.dtype in (pl.Time, pl.Duration):
        return found | {"seconds": bool(cells.str.contains(":.*:").any())}
    return found | (_of_dates if values.dtype.is_temporal() else _of_numbers)(values, cells)


def spelled(values: pl.Series, spelling: Spelling) -> pl.Series:
    """The values as text. Where that spelling would change a value, it gets the standard one."""
    values = nameless(values)
    if "words" in spelling and values.dtype != pl.String:
        text = pl.Series(spelling["words"]).gather(values.cast(pl.UInt8))
    elif values.dtype in (pl.Time, pl.Duration):
        text = _times(values, spelling.get("seconds", True))
    elif values.dtype.is_temporal():
        text = _dates(values, spelling)
    else:
        text = _numbers(values, spelling) if values.dtype.is_numeric() else values.cast(pl.String)
    return text.fill_null(spelling["blank"]) if spelling.get("blank") else text


def _of_numbers(values: pl.Series, cells: pl.Series) -> Spelling:
    marks = [it for it in ".," if numbers.parse_numbers(cells, it).eq_missing(values).all()]
    found: Spelling = {"decimal": marks[0]} if len(marks) == 1 else {}
    mark = re.escape(found.get("decimal", "."))
    found["places"] = cells.str.extract(f"{mark}([0-9]*)").str.len_bytes().fill_null(0).min()
    found["unit"] = next(iter(cells.str.extract(f"({UNIT})").drop_nulls()), "")
    if len(large := cells.filter(values.abs() >= 1000)):
        found["group"] = large.str.extract(f"[0-9]([., '&&[^{mark}]])[0-9]{{3}}").max() or ""
    cells = cells.str.replace(numbers.NO_CENTS, "${1}00")
    usable = cells.str.contains("[0-9]") & cells.str.contains(found["unit"], literal=True)
    for key, example in ("negative", values < 0), ("positive", values >= 0):
        for cell in cells.filter(usable & example).head(1):
            found[key] = re.sub(r"\+?[.,]?\d(.*\d)?\.?", "{}", cell)
    found.setdefault("positive", re.sub("[-()\u2212]", "", found.get("negative", "{}")))
    return found


def _numbers(values: pl.Series, spelling: Spelling) -> pl.Series:
    mark, positive = spelling.get("decimal", "."), spelling.get("positive", "{}")
    plain = values.cast(pl.String).str.strip_prefix("-").str.strip_suffix(".0")
    whole, fraction = plain.str.split_exact(".", 1).struct.unnest()
    fraction = fraction.fill_null("").str.pad_end(spelling.get("places", 0), "0")
    if (group := spelling.get("group")) and group != mark:
        whole = whole.str.reverse().str.replace_all(r"[0-9]{3}\B", "${0}" + group).str.reverse()
    text = (whole + mark + fraction).str.strip_suffix(mark)
    text = plain.str.replace(".", mark, literal=True).zip_with(plain.str.contains("[a-z]"), text)
    forms = (form.split("{}") for form in (spelling.get("negative", "-" + positive), positive))
    below, above = (before + text + after for before, after in forms)
    return pl.Series(below.zip_with((values < 0).fill_null(False), above))


def _of_dates(values: pl.Series, cells: pl.Series) -> Spelling:
    if not dates.looks_like_date(cells).all():
        numbered = {"%Y%m%d": "^[0-9]{8}$", "serial": r"^[0-9]{5}(\.[0-9]+)?$"}
        fits = [it for it, form in numbered.items() if cells.str.contains(form).all()]
        return {"pattern": fits[0]} if fits else {}
    moments, example = values.dt.epoch("us"), max(cells, key=len)
    parsed = {order: dates.parsed(cells, order)["value"] for order in ("dmy", "mdy", "ymd")}
    orders = [order for order, it in parsed.items() if it.dt.epoch("us").equals(moments)]
    found: Spelling = {"order": orders[0]} if orders and orders[:2] != ["dmy", "mdy"] else {}
    zone = "".join(re.findall(r":\d\d\S*? ?([-+][\d:]+)$", example))
    found["offset"] = zones.offset_seconds(zone) or 0
    local = (moments + found["offset"] * 10**6).cast(pl.Datetime("us"))
    tokens, fields = cells.str.extract_all(_TOKEN), [*found.get("order", "dmy"), *"HMSfp"]
    is_unpadded = cells.str.contains(r"^([0-9]+[-/.])?[0-9][-/.]").any()

    def directive(token: re.Match[str]) -> str:
        written = tokens.list.get(len(_DIRECTIVES) - len(fields), null_on_oob=True)
        options = [(field, f"%{it}") for field in fields for it in _DIRECTIVES[field].split()]
        options = [it for it in options if (it[1][-1] in "bBpP") == token[0].isalpha()]
        field, best = max(options, key=lambda it: (_formatted(local, it[1]) == written).sum())
        fields.remove(field)
        return f"%-{field}" if is_unpadded and best in ("%d", "%m") else best

    bare = re.sub(r"(?<=\d)(st|nd|rd|th)", "", example.removesuffix(zone))
    return found | {"pattern": re.sub(_TOKEN, directive, bare) + zone}


def _dates(values: pl.Series, spelling: Spelling) -> pl.Series:
    standard = values.cast(pl.String).str.replace(r"\.0+([-+]|$)", "$1")
    if (pattern := spelling.get("pattern")) is None:
        return standard
    local = (values.dt.epoch("us") + spelling.get("offset", 0) * 10**6).cast(pl.Datetime("us"))
    if pattern == "serial":
        return _numbers(local.dt.epoch("s") / 86_400 + dates.SERIAL_OF_1970, {})
    text = _formatted(local, pattern)
    back = text.str.to_datetime(pattern.replace("^", ""), time_unit="us", strict=False)
    return text.zip_with(back.dt.replace_time_zone(None).eq_missing(local), standard)


def _formatted(moments: pl.Series, pattern: str) -> pl.Series:
    """As `strftime`, with GNU's %^b for a month in capitals."""
    text = moments.dt.strftime(pattern.replace("^", ""))
    return text.str.to_uppercase() if "^" in pattern else text


def _times(values: pl.Series, with_seconds: bool) -> pl.Series:
    micro = values.cast(pl.Duration("us")).cast(pl.Int64)
    rest = (micro.abs() % 3_600_000_000 * 1000).cast(pl.Time).dt.strftime(":%M:%S%.f")
    text = (micro.abs() // 3_600_000_000).cast(pl.String).str.zfill(2) + rest
    text = pl.Series("-" + text).zip_with((micro < 0).fill_null(False), text)
    return text if with_seconds else text.str.replace("(:..):00$", "$1")
