"""Parse a column as labels or numbers, accepting spreadsheet and accounting formats."""

import math

import polars as pl

from carecurve.core.errors import InputError, format_option
from carecurve.data.options import DecimalOptions
from carecurve.data.table import Table, get_column_name

MISSING_VALUE_TOKENS = [
    *("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>"),
    *("NULL", "Null", "null", "(null)", "\\N"),
]
MAX_MAGNITUDE = 1e100
DECIMAL_INFERENCE_ROWS = 10_000

# The soft hyphen, zero-width space, word joiner and byte order mark.
_INVISIBLE_PATTERN = "[\u00ad\u200b\u2060\ufeff]"
# Numbers that are valid with exactly one of the two decimal marks.
_DECIMAL_POINT_PATTERN = (
    r"^-?(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})?\.\d+|\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,}))$"
)
_DECIMAL_COMMA_PATTERN = (
    r"^-?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,})?,\d+|\d{1,3}((\.\d{3})+,\d*|(\.\d{3}){2,}))$"
)
# Numbers such as 1,234, which are valid with either mark.
_AMBIGUOUS_NUMBER_PATTERN = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def parse_labels(column: pl.Series) -> pl.Series:
    """Return `column` as strings in Unicode normal form C, null where missing.

    Floats lose a ".0" suffix, because some formats store integer ids as floats.
    """
    labels = _parse_text(column)
    if (labels.str.len_bytes() != labels.str.len_chars()).any():
        return labels.str.replace_all(_INVISIBLE_PATTERN, "").str.strip_chars().str.normalize("NFC")
    return labels


def parse_optional_labels(table: Table, name: str) -> pl.Series:
    """Return the column `name` as labels, or as nulls if it is absent."""
    if not table.has_column(name):
        return pl.repeat(None, table.frame.height, dtype=pl.String, eager=True)
    return parse_labels(table.get_column(name, ""))


def _parse_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif column.dtype == pl.Duration:
        text = column.dt.to_string("polars")
    elif column.dtype == pl.Datetime:
        text = column.cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
    else:
        text = column.cast(pl.String).str.strip_chars()
    is_missing = text.is_in(MISSING_VALUE_TOKENS)
    return text.set(is_missing.fill_null(False), None) if is_missing.any() else text


def parse_numbers(table: Table, column: pl.Series, decimal: str | None) -> pl.Series:
    """Return `column` as floats, null where missing or not a number.

    If `decimal` is None, the decimal mark is inferred from `column` and `table`.
    """
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64)
        return values.fill_nan(None) if math.isnan(values.sum()) else values
    text = _parse_text(column)
    values = text.cast(pl.Float64, strict=False).fill_nan(None)
    is_comma_expected = decimal == "comma" or table.delimiter == ";"
    if values.null_count() == text.null_count() and not is_comma_expected:
        return values
    return _parse_formatted_numbers(text, decimal or _infer_decimal_mark(table, text))


def parse_finite_numbers(
    table: Table, column: pl.Series, decimal: str | None, fix: str = ""
) -> pl.Series:
    """Return `column` as finite floats, null where missing. Any other cell raises `InputError`.

    `fix` is appended to the error message for a cell that is not a number.
    """
    if column.dtype.is_temporal():
        content = "durations" if column.dtype == pl.Duration else "dates or times"
        raise InputError(
            f"Column '{get_column_name(column)}' contains {content}. Convert it to numbers."
        )
    values = parse_numbers(table, column, decimal)
    default_fix = "Correct it or leave it empty."
    if values.has_nulls() and not column.dtype.is_numeric():
        is_invalid = values.is_null() & parse_labels(column).is_not_null()
        full_fix = f"{default_fix} {fix.strip()}" if fix else default_fix
        table.validate_rows(is_invalid, column, "is not a number", full_fix)
    is_too_large = (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)
    if is_too_large.any():
        table.validate_rows(values.is_infinite(), column, "is infinite", default_fix)
        table.validate_rows(
            is_too_large, column, "is too large", "Correct it or rescale the column."
        )
    return values


def is_text_column(table: Table, column: pl.Series, options: DecimalOptions) -> bool:
    """Return whether most non-missing cells of `column` are not numbers.

    A minority of non-numeric cells indicates data errors rather than a categorical column.
    """
    if column.dtype.is_numeric():
        return False
    number_count = parse_numbers(table, column, options.decimal).count()
    return 2 * number_count < parse_labels(column).count()


def _parse_formatted_numbers(text: pl.Series, decimal: str) -> pl.Series:
    thousands_pattern = r"\." if decimal == "comma" else ","
    decimal_pattern = "," if decimal == "comma" else r"\."
    normalized_text = pl.lit(_normalize_number_text(text))
    has_valid_grouping = normalized_text.str.contains(
        rf"^-?[1-9]\d{{0,2}}({thousands_pattern}\d{{3}})+({decimal_pattern}\d*)?$"
    )
    is_valid = has_valid_grouping | ~normalized_text.str.contains(thousands_pattern)
    float_literals = pl.when(is_valid).then(
        normalized_text.str.replace_all(thousands_pattern, "").str.replace(decimal_pattern, ".")
    )
    values = pl.select(float_literals.cast(pl.Float64, strict=False).fill_nan(None))
    return values.to_series().alias(text.name)


def _normalize_number_text(text: pl.Series) -> pl.Series:
    """Remove currency symbols and spaces, and write every negative sign as a leading hyphen."""
    return (
        text.str.replace(r"^\$\s*-$", "0")  # Zero in Excel's accounting format.
        .str.replace_all(r"[$€£]", "")
        .str.strip_chars()
        .str.replace_all(r"(\d)[\s'\u2019](\d{3})", "${1}${2}")
        .str.replace(r"^\(\s*(.*?)\s*\)$", "-${1}")
        .str.replace(r"^(.*\d)-$", "-${1}")
        .str.replace(r"^[\u2212-]\s*", "-")
    )


def _detect_decimal_marks(normalized_text: pl.Series) -> set[str]:
    """Return the decimal marks that at least one cell uses unambiguously."""
    patterns = {"point": _DECIMAL_POINT_PATTERN, "comma": _DECIMAL_COMMA_PATTERN}
    return {
        mark for mark, pattern in patterns.items() if normalized_text.str.contains(pattern).any()
    }


def _infer_decimal_mark(table: Table, text: pl.Series) -> str:
    """Return the decimal mark of `text` or, if it is ambiguous there, of the rest of `table`."""
    normalized_text = _normalize_number_text(text)
    marks = _detect_decimal_marks(normalized_text)
    if len(marks) == 2:
        has_comma = normalized_text.str.contains(_DECIMAL_COMMA_PATTERN)
        has_point = normalized_text.str.contains(_DECIMAL_POINT_PATTERN)
        table.validate_rows(
            has_comma if has_comma.sum() <= has_point.sum() else has_point,
            text,
            "has a different decimal mark from the other rows",
            "Use the same mark in every row.",
        )
    if marks:
        return marks.pop()
    is_ambiguous = normalized_text.str.contains(_AMBIGUOUS_NUMBER_PATTERN)
    if not is_ambiguous.any():
        return "comma" if normalized_text.str.contains(r",\d+[eE]").any() else "point"
    for column in table.frame.head(DECIMAL_INFERENCE_ROWS).select(pl.col(pl.String)):
        marks |= _detect_decimal_marks(_normalize_number_text(column))
    if len(marks) == 1:
        return marks.pop()
    has_dollar_sign = text.str.contains("$", literal=True).any()
    if not has_dollar_sign and (table.delimiter == ";" or normalized_text.str.contains(",").any()):
        table.validate_rows(
            is_ambiguous,
            text,
            "could contain either a decimal mark or a thousands separator",
            f"Pass {format_option('decimal', 'point')} or {format_option('decimal', 'comma')}.",
        )
    return "point"
