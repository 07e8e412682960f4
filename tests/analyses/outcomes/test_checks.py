from tests.analyses.outcomes.trials import fit_trial, get_check, simulate_trial


def test_lack_of_fit_detects_nonlinear_effect():
    nonlinear_result = fit_trial(simulate_trial(program_means=(50, 50, 42, 42, 50), patients=1500))
    linear_result = fit_trial(simulate_trial(program_means=(50, 46, 47, 48, 49), patients=1500))
    assert get_check(nonlinear_result, "lack_of_fit")["effect"]["p_value"] < 1e-6
    assert get_check(linear_result, "lack_of_fit")["status"] == "passed"


def test_tipping_point_moves_last_confidence_limit_to_zero():
    data = simulate_trial(growth_effect=-2, initial_effect=0, patients=600, dropout=0.2)
    result = fit_trial(data, model="visits", published=True)
    assert result.verdicts[0].pattern == "delayed"
    dropout_proportion = get_check(result, "dropout")["left"]["program"]
    mean_shift = get_check(result, "tipping_point")["shift"] * dropout_proportion
    # The shift also widens the interval, so the limit reaches zero a little sooner.
    assert 0.95 < mean_shift / -result.get("effect", time=4).conf_high < 0.999
