"""Variants of a text file reproduce the clean file's result, or fail with a specific message."""

import gzip

import pytest

from carecurve import InputError
from carecurve.data.readers.decoding import open_text
from tests.data.helpers import TRIAL_CSV, assert_effects_equal, fit_trial

EUROPEAN_CSV = TRIAL_CSV.replace(",", ";").replace(".", ",")
TRIAL_TSV = TRIAL_CSV.replace(",", "\t")
CONTENT_BY_FILE_NAME = {
    "semicolons.csv": EUROPEAN_CSV.encode(),
    "tabs.txt": TRIAL_TSV.encode("utf-16"),
    "windows.csv": EUROPEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "bom.csv": TRIAL_CSV.encode("utf-8-sig"),
    "compressed.tsv.gz": gzip.compress(TRIAL_TSV.encode()),
    "titles.csv": f"Study 12, final\n\n{EUROPEAN_CSV}\nSource: clinic, 2020\n".encode(),
    "padded.csv": f"Study,,,,\n,,,,\n{TRIAL_CSV},,,,\nTotal,60,,,\n".encode(),
    "header.csv": TRIAL_CSV.replace("patient,arm,time", ' Patient ,"ARM", Time')
    .replace(",niño", ", niño ")
    .encode(),
    "missing.csv": f"{TRIAL_CSV}x1,niño,2,NA,1\nx2,niño,.,5,1\nx3,,2,5,1".encode(),
}


@pytest.mark.parametrize("file_name", CONTENT_BY_FILE_NAME)
def test_text_variant_matches_clean_data(file_name, tmp_path, expected_effects):
    path = tmp_path / file_name
    path.write_bytes(CONTENT_BY_FILE_NAME[file_name])
    assert_effects_equal(expected_effects, path)


@pytest.mark.parametrize(
    ("last_line", "message"),
    [("x,niño,2", "is truncated in row"), ("x,niño,2,1,500,3\n", "more cells")],
)
def test_wrong_cell_count_raises_input_error(last_line, message, tmp_path):
    path = tmp_path / "trial.csv"
    path.write_text(TRIAL_CSV + last_line, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        fit_trial(path)


def test_valid_utf8_with_many_symbols_is_not_read_as_cp1252(tmp_path):
    path = tmp_path / "minus.csv"
    rows = [f"{k // 8},{k % 7},program,\u2212{k % 2}.0,{k * 37.13:.2f},61" for k in range(600)]
    content = "\n".join(["patient,practice,arm,time,cost,age", *rows])
    path.write_text(content, encoding="utf-8")
    with open_text(path, None) as stream:
        assert stream.read() == content
