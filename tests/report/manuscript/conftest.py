import pytest

from tests.report.manuscript.trials import fit_trial, simulate_trial


@pytest.fixture(scope="package")
def trial_data():
    return simulate_trial()


@pytest.fixture(scope="package")
def trial_result(trial_data):
    return fit_trial(trial_data)
