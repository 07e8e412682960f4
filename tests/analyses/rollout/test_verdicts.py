import numpy as np
import pytest

from tests.analyses.rollout.panels import build_constant_panel, build_panel, fit_clinics

STARTS = (5, 8, 11, 0) * 8


def fit_course(compute_effect, **options):
    def compute_mean(clinic, time, start):
        elapsed = np.clip(time - start, -99, None)
        return 50 + clinic + time + compute_effect(elapsed, start.clip(max=99), time)

    return fit_clinics(build_panel(STARTS, compute_mean, noise=0.5), **options)


@pytest.mark.parametrize(
    ("compute_effect", "pattern", "onset"),
    [
        (lambda e, s, t: 0 * e, "no_clear_effect", None),
        (lambda e, s, t: -2.0 * (e >= 0), "constant", 0),
        (lambda e, s, t: 2.0 * (e >= 0), "harmful", None),
        (lambda e, s, t: (0.4 * e - 3) * (e >= 0), "declining", 0),
        (lambda e, s, t: (-0.4 * e - 2) * (e >= 0), "increasing", 0),
        (lambda e, s, t: -2.0 * (e >= 3), "delayed", 3),
        # The early benefit and the later harm cancel in the average.
        (lambda e, s, t: (e - 2.6) * (e >= 0), "declining", 0),
    ],
)
def test_each_course_has_its_pattern(compute_effect, pattern, onset):
    verdict = fit_course(compute_effect).verdicts[0]
    assert (verdict.pattern, verdict.onset) == (pattern, onset)


def test_a_change_of_cohorts_is_not_a_fade():
    result = fit_course(lambda e, s, t: (4 - s) * (e >= 0))
    effects = [result.get("effect", time=time, method="robust").estimate for time in (0, 7)]
    assert effects == pytest.approx([-4, -1], abs=0.6)
    assert result.verdicts[0].pattern == "constant"


@pytest.mark.parametrize(
    "compute_cost",
    [lambda t, s: 1000 * 1.1**t - 185 * (t >= s), lambda t, s: 1000 * 0.9**t * (1 - (t >= s) / 5)],
)
def test_a_saving_that_is_constant_on_one_scale_does_not_fade(compute_cost):
    data = build_panel(STARTS, lambda c, t, s: compute_cost(t, s), noise=5)
    assert fit_clinics(data, cost="outcome").verdicts[0].pattern == "constant"


@pytest.mark.parametrize(
    ("compute_bias", "check_name"),
    [
        (lambda e, s, t: -0.3 * t * (s < 99), "baseline_trends"),
        (lambda e, s, t: 6.0 * (e == -1), "last_baseline_period"),
    ],
)
def test_a_gap_before_the_start_makes_the_verdict_inconclusive(compute_bias, check_name):
    result = fit_course(compute_bias)
    assert result.get("average_effect", method="robust").p_value < 0.05
    assert result.verdicts[0].pattern == "inconclusive"
    statuses = {check["name"]: check["status"] for check in result.diagnostics["checks"]}
    assert statuses[check_name] == "warning"


def test_a_small_drift_does_not_overturn_a_large_effect():
    result = fit_course(lambda e, s, t: -0.1 * t * (s < 99) - 10 * (e >= 0))
    assert result.diagnostics["checks"][0]["status"] == "warning"
    assert result.verdicts[0].direction == "benefit"


def test_trend_bounds_extend_the_largest_baseline_change():
    data = build_panel((5, 0) * 4, lambda c, t, s: (s < 99) * 0.5 * t - 10 * (t >= s), noise=1e-6)
    result = fit_clinics(data)
    # The treated periods are 1 to 8 after the last baseline period, 4.5 on average.
    bound = result.get("trend_bound[1]")
    assert (bound.conf_low, bound.conf_high) == pytest.approx((-10, -10 + 4.5), abs=1e-3)
    assert result.get("trend_breakdown").estimate == pytest.approx(7.75 / 2.25, abs=1e-3)


def test_the_band_is_wider_than_the_pointwise_intervals():
    result = fit_clinics(build_constant_panel())
    for band in result.find("effect_band", method="robust"):
        assert band.conf_low < result.get("effect", time=band.time, method="robust").conf_low


def test_one_baseline_period_cannot_be_checked():
    result = fit_clinics(build_constant_panel((2, 0) * 6))
    assert {check["status"] for check in result.diagnostics["checks"]} == {"not_run"}
    assert not result.find("trend_breakdown")
