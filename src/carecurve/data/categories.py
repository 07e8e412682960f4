"""Encode a column of labels as integer codes."""

from dataclasses import replace

import numpy as np
import polars as pl

from carecurve.data.column_parsing import parse_labels
from carecurve.data.limits import validate_limit
from carecurve.data.panel import Variable
from carecurve.data.table import Table, get_column_name
from carecurve.numerics.arrays import Ints

MISSING_CODE = -1


def encode_labels(column: pl.Series) -> tuple[Ints, pl.Series]:
    """Return the zero-based code of each row, or `MISSING_CODE`, and the label of each code.

    Labels are sorted by length first, so integers get the same codes as their text equivalents.
    """
    if column.dtype.is_integer():
        return _rank_values(column) - 1, column.drop_nulls().unique().sort()
    # A patient's rows are usually adjacent, so only the first of each run of a value is parsed.
    is_run_start = np.diff(column.rle_id().to_numpy().astype(np.int32), prepend=np.int32(-1)) > 0
    run_lengths = np.diff(np.flatnonzero(is_run_start), append=len(column))
    labels = parse_labels(column.filter(is_run_start))
    ranks = _rank_values(labels)
    index_by_rank = np.zeros(ranks.max(initial=0) + 1, np.int64)
    index_by_rank[ranks] = np.arange(len(ranks))
    level_indices = index_by_rank[1:]
    length_order = np.argsort(labels.str.len_bytes().to_numpy()[level_indices], kind="stable")
    code_by_rank = np.append(MISSING_CODE, np.argsort(length_order))
    return np.repeat(code_by_rank[ranks], run_lengths), labels.gather(level_indices[length_order])


def _rank_values(column: pl.Series) -> Ints:
    """Return dense ranks from 1, and 0 where `column` is null."""
    ranks = column.rank("dense").cast(pl.Int64)
    return (ranks.fill_null(0) if ranks.has_nulls() else ranks).to_numpy()


def encode_identifiers(table: Table, column: pl.Series) -> Ints:
    """Return the codes of the ids in `column`, which must not differ only in letter case."""
    codes, levels = encode_labels(column)
    _validate_spelling(replace(table, should_quote_values=False), column, codes, levels)
    return codes


def parse_categories(table: Table, column: pl.Series, limit_name: str) -> Variable:
    """Return `column` as a categorical variable, with NaN where missing.

    Levels are sorted numerically if all are numbers, and otherwise lexicographically. Their count
    must not exceed `LIMITS[limit_name]`.
    """
    codes, levels = encode_labels(column)
    validate_limit(
        limit_name,
        len(levels),
        f"Column '{get_column_name(column)}'",
        "Merge some of its values, or check the column name.",
    )
    level_names = [str(level) for level in levels]
    _validate_spelling(table, column, codes, levels, ignored_suffixes=".,;")
    numeric_levels = levels.cast(pl.Float64, strict=False)
    if numeric_levels.has_nulls():
        sort_order = np.argsort(level_names)
    else:
        sort_order = np.argsort(numeric_levels.to_numpy())
    # `MISSING_CODE` indexes the last element, which is NaN.
    sorted_codes = np.append(np.argsort(sort_order).astype(float), np.nan)
    return Variable(sorted_codes[codes], tuple(level_names[index] for index in sort_order))


def _validate_spelling(
    table: Table, column: pl.Series, codes: Ints, levels: pl.Series, ignored_suffixes: str = ""
) -> None:
    """Raise `InputError` at the rarer level, if two levels are variant spellings of one."""
    if levels.dtype != pl.String:
        return
    is_ascii = not levels.str.contains(r"[^\x00-\x7f]").any()
    keys = (levels if is_ascii else levels.str.normalize("NFKC")).str.to_uppercase()
    if ignored_suffixes:
        keys = keys.str.strip_chars_end(ignored_suffixes)
    if keys.n_unique() == len(keys):
        return
    variant_codes = (keys == keys.filter(keys.is_duplicated())[0]).arg_true()
    rare_code, *_, frequent_code = sorted(variant_codes, key=lambda code: (codes == code).sum())
    if table.should_quote_values:
        other_value = f"'{levels[frequent_code]}'"
    else:
        other_value = f"that in row {table.row_numbers[int(np.argmax(codes == frequent_code))]}"
    is_case_variant = levels[rare_code].upper() == levels[frequent_code].upper()
    difference = "letter case" if is_case_variant else "character width or final punctuation"
    table.validate_rows(
        pl.Series(codes == rare_code),
        column,
        f"differs only in {difference} from {other_value}",
        "Use one spelling or, if they are distinct, rename one.",
    )
