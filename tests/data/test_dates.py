"""Date formats, and inference of the order of day and month."""

from datetime import date
from functools import partial

import pytest
from hypothesis import given

from carecurve import InputError
from carecurve.data.dates import parse_dates
from tests.data.helpers import ARBITRARY_CELLS, parse_cells


def test_date_formats_are_equivalent():
    cells = [
        "2021-03-14",
        "2021/3/14 08:30",
        "20210314",
        "14MAR2021",
        "14-Mar-21",
        "March 14, 2021",
        "3/14/21",
        "22353",
        "44269",
    ]
    assert set(parse_cells(parse_dates, cells)) == {date(2021, 3, 14)}


def test_serial_birth_dates_share_one_epoch():
    parse_births = partial(parse_dates, is_birth_date=True)
    births = parse_cells(parse_births, ["21185", "31594"])
    assert list(births) == [date(1957, 12, 31), date(1986, 7, 1)]
    with pytest.raises(InputError, match="as in Excel"):
        parse_cells(parse_births, ["21185", "24270"])


def test_date_order_is_inferred_or_specified():
    assert parse_cells(parse_dates, ["01/02/2021", "13/02/2021"])[0] == date(2021, 2, 1)
    assert parse_cells(parse_dates, ["01/02/2021"], "dmy")[0] == date(2021, 2, 1)


def test_ambiguous_date_order_error_names_option():
    with pytest.raises(InputError, match=r'row 2.*date_order="dmy"') as error_info:
        parse_cells(parse_dates, ["01/01/2021", "02/01/2021"])
    assert "--date-order dmy" in error_info.value.command_line_message


def test_invalid_date_raises_input_error():
    with pytest.raises(InputError, match="not a date"):
        parse_cells(parse_dates, ["2021-02-30"])


@given(ARBITRARY_CELLS)
def test_arbitrary_cells_give_dates_or_row_error(cells):
    try:
        values = parse_cells(parse_dates, cells)
    except InputError as error:
        assert "row" in str(error)
    else:
        assert all(value is None or isinstance(value, date) for value in values)
