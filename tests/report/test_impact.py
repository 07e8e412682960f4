import re

import pytest

from carecurve import evaluate, load_result, simulate_claims
from carecurve.report.renderers.terminal import render_summary
from carecurve.report.views.registry import create_view
from carecurve.results.formatting import format_dollars, format_interval
from tests.analyses.impact.plans import analyze_tables
from tests.report.rendering import negate_estimate, parse_dollars, parse_html

STUDY_FILE = """
control = "usual_care"
[impact]
claims = ["*_claim.csv"]
eligibility = "eligibility.csv"
roster = "roster.csv"
selection_window = 1
fee_per_month = 50
subgroups = ["gender"]
"""


@pytest.fixture(scope="module")
def plan():
    return simulate_claims(selection="random", saving=0.6, patients=800, months=40, enrollees=150)


@pytest.fixture(scope="module")
def study_directory(plan, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    plan.write(directory)
    (directory / "study.toml").write_text(STUDY_FILE)
    evaluate(directory / "study.toml")
    return directory


@pytest.fixture(scope="module")
def result(study_directory):
    return load_result(study_directory / "results").results["Program impact"]


def format_cell(estimate):
    return f"{format_dollars(estimate.estimate)} ({format_interval(estimate, format_dollars)})"


def test_the_study_section_and_the_command_agree(study_directory, result, run_command):
    exit_code, output, _ = run_command(
        "impact",
        *("--claims", study_directory / "*_claim.csv", "--roster", study_directory / "roster.csv"),
        *("--eligibility", study_directory / "eligibility.csv", "--selection-window", 1),
        *("--fee-per-month", 50, "--subgroups", "gender"),
    )
    assert (exit_code, output.strip()) == (0, result.summary())


def test_tables_hold_the_estimates(result):
    rows = {
        row[0]: row[1:]
        for section in create_view(result).build_sections()
        for block in section.blocks
        for row in getattr(block, "rows", ())
    }
    assert rows["Expected cost per member per month"] == [format_cell(result.get("expected_pmpm"))]
    expected_estimates = {
        "Saving per member per month": result.get("average_pmpm_difference", method="robust"),
        "Own previous year": result.get("average_pmpm_difference", method="pre_post"),
        "Inpatient": result.get("average_pmpm_difference[inpatient]"),
        "2021": result.get("annual_pmpm_difference[2021]"),
        "gender = male": result.get("average_pmpm_difference", subgroup="gender=male"),
        "Without decedents": result.get("sensitivity_pmpm_difference[without_decedents]"),
    }
    for label, estimate in expected_estimates.items():
        assert format_cell(negate_estimate(estimate)) in rows[label]


def test_the_first_page_has_positive_savings_within_rounding(result):
    page = create_view(result).build_first_page()
    figures = {figure.label: figure for figure in page.cards[0].figures}
    terms = {
        "Saving per member per month": "average_pmpm_difference",
        "Total saving": "total_difference",
        "Net saving": "net_difference",
    }
    for label, term in terms.items():
        saving = negate_estimate(result.get(term, method="robust"))
        displayed = [figures[label].value, *figures[label].interval.split(" to ")]
        # The rounding step is at most a tenth of the interval.
        assert list(map(parse_dollars, displayed)) == pytest.approx(
            [saving.estimate, saving.conf_low, saving.conf_high],
            abs=(saving.conf_high - saving.conf_low) / 20,
        )
    assert [row[0] for row in page.table.rows][:2] == ["Admissions", "30-day readmissions"]
    assert "before-and-after" in page.cards[0].answers[-1].question


def test_the_waterfall_ends_at_the_total_saving(result):
    *parts, total = result.plot("categories").axes[0].patches
    saving = -result.get("average_pmpm_difference", method="robust").estimate
    assert total.get_width() == pytest.approx(saving)
    assert parts[-1].get_x() + parts[-1].get_width() == pytest.approx(saving)


def test_the_methods_plot_has_the_pre_post_estimate(result):
    widths = [bar.get_width() for bar in result.plot("methods").axes[0].patches]
    methods = ("robust", "history_balanced", "pre_post")
    assert widths == [
        -result.get("average_pmpm_difference", method=name).estimate for name in methods
    ]


def test_shared_program_cost_gives_no_exact_member_months(result):
    shared_view = create_view(result).create_shared_view()
    assert result.get("program_cost").estimate / 50 % 100 != 0
    assert shared_view.record.get("program_cost").estimate / 50 % 100 == 0
    assert format_dollars(result.get("program_cost").estimate) not in result.verdicts[0].text


def test_the_plot_holds_the_monthly_costs(result):
    follow_up_line = result.plot("curves").axes[0].lines[3]
    expected = [row.estimate for row in result.find("actual_pmpm_by_month") if row.time > 0]
    assert follow_up_line.get_ydata().tolist() == expected


def test_the_report_has_no_ids_exact_counts_or_rare_events(plan, study_directory, result):
    html = (study_directory / "results" / "report.html").read_text()
    text = re.sub(r"<img [^>]*>|\b[0-9a-f]{64}\b", "", html)
    assert "saved money" in text
    assert not any(person_id in text for person_id in plan.roster["person_id"])
    assert "150 enrollees" not in text
    assert ["Analyzed", "about 160"] in parse_html(html).rows
    exits = result.diagnostics["exits"]["program"]
    assert any(1 <= round(150 * proportion) <= 10 for proportion in exits.values())
    shared_view = create_view(result).create_shared_view()
    assert not shared_view.record.find("mortality")
    assert "who died" not in text
    assert all(is_registered_term(row.term, shared_view) for row in result.estimates)


def is_registered_term(term, view):
    return view.is_published(term) or term in view.withheld_terms


def test_an_inconclusive_result_headlines_no_saving_or_return(plan):
    result = analyze_tables(plan, roster=plan.roster.head(40), fee_per_month=50)
    (card,) = create_view(result).build_executive_summary()
    assert card.status == "Inconclusive"
    assert card.next_step == "Add later enrollees, or pool similar programs."
    assert "$" not in render_summary(create_view(result), verbose=False)
    assert "return on investment" not in render_summary(create_view(result), verbose=True)
