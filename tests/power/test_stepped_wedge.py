import numpy as np
import pytest
from scipy.stats import norm

from carecurve import InputError, estimate_power
from carecurve.power.closed_form import compute_t_test_power
from carecurve.power.options import SteppedWedgePowerOptions
from carecurve.power.stepped_wedge_tests import compute_wedge_moments
from carecurve.simulation.stepped_wedge_design import build_wedge_trial

DESIGN = {"sequences": "4,4,4", "cluster_period_size": 30, "workers": 1}


def compute_closed_form(test_name, **values):
    options = SteppedWedgePowerOptions(**values)
    mean, std_error = compute_wedge_moments(build_wedge_trial(options), test_name)
    return compute_t_test_power(abs(mean) / std_error, np.inf, options), std_error


def test_closed_form_matches_hussey_hughes_formula():
    # Equation 8 of Hussey and Hughes (2007), with uneven sequences, one of them empty.
    treated = np.repeat(np.triu(np.ones((4, 5)), 1), [3, 0, 5, 2], axis=0)
    cluster_count, period_count = treated.shape
    cluster_variance = 0.1 * 4
    mean_variance = 0.9 * 4 / 25
    u = treated.sum()
    w = (treated.sum(axis=0) ** 2).sum()
    v = (treated.sum(axis=1) ** 2).sum()
    numerator = cluster_count * mean_variance * (mean_variance + period_count * cluster_variance)
    between_term = u**2 + cluster_count * period_count * u - period_count * w - cluster_count * v
    denominator = (cluster_count * u - w) * mean_variance + between_term * cluster_variance
    expected_error = np.sqrt(numerator / denominator)
    result = estimate_power(
        sequences="3,0,5,2",
        cluster_period_size=25,
        effect=0.4,
        total_sd=2,
        icc=0.1,
        sides=1,
        replicates=10,
    )
    labels = {"method": "immediate_effect"}
    assert result.get("closed_form_std_error", **labels).estimate == pytest.approx(expected_error)
    assert result.get("closed_form_power", **labels).estimate == pytest.approx(
        norm.cdf(0.4 / expected_error - norm.ppf(0.95))
    )


def test_closed_form_matches_r(load_reference):
    reference = load_reference("stepped_wedge")["results"]["power"]
    for case in reference["continuous"]:
        actual = compute_closed_form(
            "immediate_effect" if case["estimand"] == "immediate" else case["estimand"],
            sequences=case["clusters_per_sequence"],
            cluster_autocorrelation=case["cac"],
            individual_autocorrelation=case["iac"],
            **{name: case[name] for name in ("cluster_period_size", "effect", "icc", "decay")},
        )
        expected = case.get("swCRTdesign") or case["SteppedPower"]
        assert actual == pytest.approx((expected["power"], expected["std_error"]), abs=1e-7)
    case = reference["binary"]
    actual = compute_closed_form(
        "immediate_effect",
        sequences=case["clusters_per_sequence"],
        cluster_period_size=case["cluster_period_size"],
        outcome_type="binary",
        control_risk=case["control_risk"],
        program_risk=case["treated_risk"],
        icc=1 / (1 + case["residual_variance"] / case["cluster_sd"] ** 2),
    )
    assert actual == pytest.approx((case["power"], case["std_error"]), abs=1e-7)


@pytest.mark.parametrize(
    "design",
    [
        {"effect": (0.05, 0.1, 0.15), "individual_autocorrelation": 0.6, "clinic_size_cv": 0.5},
        {"control_risk": 0.3, "program_risk": 0.23, "cluster_autocorrelation": 0.8},
        {"rate_ratio": 0.8, "baseline_rate": 0.6},
    ],
)
def test_simulated_power_matches_closed_form_with_many_clinics(design):
    options = DESIGN | {"sequences": "12,12,12", "tests": "average_effect"} | design
    result = estimate_power(replicates=300, **options)
    # The tolerances are 3 Monte Carlo errors, plus 0.025 for the t test's loss of power.
    expected_power = result.get("closed_form_power").estimate
    assert result.get("power").estimate == pytest.approx(expected_power - 0.025, abs=0.087)
    assert result.get("false_positive_rate").estimate == pytest.approx(0.05, abs=0.038)


@pytest.mark.parametrize(
    ("solve", "design"),
    [("patients", {"effect": 0.3}), ("clinics", {"effect": -0.2}), ("effect", {})],
)
def test_solution_reaches_target_power(solve, design):
    result = estimate_power(
        solve=solve, tests="immediate_effect", replicates=150, **DESIGN, **design
    )
    assert result.get("power").estimate == pytest.approx(0.8, abs=0.12)
    if solve == "patients":
        size = int(result.get("cluster_period_size", method="closed_form").estimate)
        powers = [
            compute_closed_form("immediate_effect", **DESIGN | design | {"cluster_period_size": n})
            for n in (size - 1, size)
        ]
        assert powers[0][0] < 0.8 <= powers[1][0]


def test_command_prints_tests_and_draws_curve(run_command, tmp_path):
    path = tmp_path / "power.html"
    flags = "--sequences 2,2,2 --cluster-period-size 20 --effect 0.5 --curve 40 --replicates 10"
    exit_code, stdout, _ = run_command("power", *flags.split(), "--report", path)
    assert exit_code == 0
    assert "exposure_time_average" in stdout
    report_text = path.read_text()
    for text in ("6 clinics in 3 sequences of 2", "New each period", "which is optimistic"):
        assert text in report_text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sequences": "12"}, "confounded with time"),
        ({"sequences": "2.5,3"}, "number of clinics that start"),
        ({"sequences": "1,1"}, "has 2 clinics"),
        ({"sequences": (50,) * 60}, "from 4 to 1,343"),
        ({"sequences": None}, "sequences"),
        ({"cluster_period_size": None}, "needs cluster_period_size"),
        ({"effect": ()}, "Give the effect one way"),
        ({"effect": (0.1, 0.2)}, "each of the 3 exposure times"),
        ({"dropout": 0.1}, "dropout does not apply"),
        ({"control_risk": 0.9}, "risk difference"),
        ({"control_risk": 0.5, "total_sd": 2}, "total_sd has no effect on a binary"),
        ({"control_risk": 20}, "less than 1"),
        ({"outcome_type": "ordinal"}, "must be continuous"),
        ({"outcome_type": "count", "individual_autocorrelation": 0.9}, "at most 0.3"),
        ({"tests": "growth"}, "no test 'growth'"),
        ({"solve": "patients", "cluster_autocorrelation": 0.1}, "No number of patients"),
    ],
)
def test_invalid_design_raises(changes, message):
    with pytest.raises(InputError, match=message):
        estimate_power(**DESIGN | {"effect": 0.2} | changes)


def test_wedge_option_without_sequences_raises():
    with pytest.raises(InputError, match="effect describes a stepped-wedge trial"):
        estimate_power(effect=0.2)


@pytest.mark.parametrize(
    ("design", "term", "template"),
    [
        (DESIGN | {"control_risk": 0.3}, "detectable_program_risk", "a risk of {:.1%}"),
        (DESIGN | {"outcome_type": "count"}, "detectable_rate_ratio", "a rate ratio of {:.3g}"),
        ({"rate_ratio": 0.8, "times": "0,1"}, "detectable_rate_ratio", "a rate ratio of {:.3g}"),
    ],
)
def test_detectable_effect_is_stated_as_a_risk_or_ratio(design, term, template):
    result = estimate_power(solve="effect", replicates=10, **design)
    assert template.format(result.find(term)[-1].estimate) in result.verdicts[0].text
