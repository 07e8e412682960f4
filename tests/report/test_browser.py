"""Navigation, overflow and pagination, as Chromium lays the reports out."""

import html
import json
import os
import re
import shutil
import subprocess

import polars as pl
import pytest

from carecurve import fit_costs, load_result, simulate_costs
from carecurve.study.evaluation import Evaluation
from tests.report.records import make_panel_result
from tests.report.rendering import SAVED_DIRECTORY

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

LONG_ARMS = (
    "Usual care in the northern and eastern regions (contract of 2019)",
    "Telephonic nurse coaching with pharmacist medication review, high intensity",
    "telephonic_nurse_coaching_with_pharmacist_medication_review_low_intensity",
    "强化护理管理计划与家庭访视",
    "ケアマネジメント在宅訪問プログラム",
)
FRAME_WIDTHS = (320, 1100)
# The reports run no script, so this page measures each of them in a frame.
PROBE_SCRIPT = """
function measureFrame(frame) {
  const report = frame.contentDocument;
  report.querySelectorAll("details").forEach(details => details.open = true);
  const width = report.documentElement.clientWidth;
  const links = [...report.querySelectorAll("a")];
  return {
    overflowing: [...report.querySelectorAll("main *")]
      .filter(element => !element.closest(".scroll > *"))
      .filter(element => element.getBoundingClientRect().right > width + 1
        || (!element.matches(".scroll") && element.scrollWidth > element.clientWidth + 1))
      .map(element => element.outerHTML.slice(0, 80)),
    decoded_images: [...report.images].map(image => image.naturalWidth > 0),
    contents: [...report.querySelectorAll("nav a")].map(link => link.textContent),
    broken_links: links.filter(link => {
      link.click();
      const top = report.querySelector(":target")?.getBoundingClientRect().top;
      return !(top >= -1 && top < frame.clientHeight);
    }).map(link => link.hash),
  };
}
onload = () => {
  const frames = [...document.querySelectorAll("iframe")];
  document.querySelector("pre").textContent = JSON.stringify(frames.map(measureFrame));
};
"""


def run_chromium(directory, page, *flags):
    path = directory / "probe.html"
    path.write_text(page, encoding="utf-8")
    command = [
        "chromium",
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        f"--user-data-dir={directory / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *flags,
        path.as_uri(),
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.fixture(scope="module")
def report_paths(tmp_path_factory):
    """The reports of five arms with long names, and of an evaluation with three results."""
    directory = tmp_path_factory.mktemp("reports")
    is_treated = (pl.col("arm") != LONG_ARMS[0]) & (pl.col("time") >= 0)
    data = simulate_costs(arms=LONG_ARMS, patients=2000, saving=0, periods=6).data.with_columns(
        cost=pl.col("cost").clip(0, 2000) * pl.when(is_treated).then(0.4).otherwise(1)
    )
    costs = fit_costs(
        data, control=LONG_ARMS[0], time_unit="years", fee_per_month=5, two_part=False
    )
    assert {verdict.direction for verdict in costs.verdicts} == {"benefit"}
    costs.report(directory / "five-arms.html")
    results = {
        "Costs": load_result(SAVED_DIRECTORY / "costs.zip"),
        "Symptoms": load_result(SAVED_DIRECTORY / "outcomes.json"),
        "Panel": make_panel_result(),
    }
    Evaluation(LONG_ARMS[1], ("These data are simulated.",), results).report(
        directory / "study.html"
    )
    return [directory / "five-arms.html", directory / "study.html"]


@pytest.fixture(scope="module")
def measurements(report_paths):
    frames = "".join(
        f'<iframe src="{path.name}" width="{width}" height="700"></iframe>'
        for path in report_paths
        for width in FRAME_WIDTHS
    )
    page = f"<pre></pre>{frames}<script>{PROBE_SCRIPT}</script>"
    dom = run_chromium(report_paths[0].parent, page, "--dump-dom")
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))


def test_only_tables_scroll_horizontally(measurements):
    assert [frame["overflowing"] for frame in measurements] == [[]] * 4


def test_every_link_scrolls_its_target_into_view(measurements):
    for frame in measurements:
        assert {"Whether it lasts", "Checks and sensitivity"} <= set(frame["contents"])
        assert frame["broken_links"] == []


def test_every_figure_is_decoded(measurements):
    for frame in measurements:
        assert set(frame["decoded_images"]) == {True}


def test_each_first_page_prints_on_one_sheet(report_paths, tmp_path):
    pages = [path.read_text(encoding="utf-8") for path in report_paths]
    style = re.search("<style>.*?</style>", pages[0], re.DOTALL)[0]
    first_pages = [
        f'<main class="carecurve" style="page: {size}">{header}</main>'
        for size in ("letter", "a4")
        for page in pages
        for header in re.findall("<header.*</header>", page, re.DOTALL)
    ]
    sizes = "<style>@page letter { size: letter } @page a4 { size: a4 }</style>"
    document = f'<!DOCTYPE html><meta charset="utf-8">{style}{sizes}{"".join(first_pages)}'
    run_chromium(tmp_path, document, f"--print-to-pdf={tmp_path / 'pages.pdf'}")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "pages.pdf").read_bytes())) == 4
