"""The benchmark cases: each feature at a small, a typical and a large size, and unusual designs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import inputs
from inputs import add_regression_columns, simulate_cost_panel, simulate_trial

OUTCOME_OPTIONS = {"control": "usual_care", "better": "lower"}
COST_OPTIONS = {"control": "usual_care"}
FIVE_ARMS = "usual_care,a,b,c,d"
COVARIATES = [f"x{index}" for index in range(30)]


@dataclass(frozen=True)
class Peer:
    """Another package's implementation of a case."""

    name: str
    script: str
    argument: str
    """The script's second argument, which selects the model."""
    prepare_data: Callable
    """A function that converts the case's data to the script's input."""
    fit_count: int = 1
    """The number of the peer's fits that equal the case."""


@dataclass(frozen=True)
class Case:
    """One row of the benchmark table."""

    command: str
    description: str
    options: dict | Callable = field(default_factory=dict)
    """The options, or a function that returns them given a temporary directory."""
    load_data: Callable | None = None
    peer: Peer | None = None
    should_time_cold_start: bool = False
    """Also time a run with an empty Numba cache. Compilation time does not depend on the data."""
    is_huge: bool = False
    """Time the command only."""
    convert_data: Callable = lambda data: data
    """A function that converts the data for the Python call, before it is timed."""

    @property
    def name(self):
        return f"{self.command}: {self.description}"


def create_outcome_case(description, load_data, peer=None, should_time_cold_start=False, **options):
    return Case(
        "outcomes",
        description,
        options=OUTCOME_OPTIONS | options,
        load_data=load_data,
        peer=peer,
        should_time_cold_start=should_time_cold_start,
        convert_data=inputs.convert_to_pandas if peer else lambda data: data,
    )


def generate_outcome_size_cases():
    for patient_count in (200, 2000, 20_000, 200_000):
        clinic_count = max(6, patient_count // 100)
        yield create_outcome_case(
            f"{patient_count:,} patients in {clinic_count:,} clinics",
            partial(simulate_trial, patient_count, clinics=clinic_count),
            should_time_cold_start=patient_count == 200,
        )


def generate_outcome_peer_cases():
    for patient_count in (2000, 20_000, 200_000):
        yield create_outcome_case(
            f"published, {patient_count:,}",
            partial(simulate_trial, patient_count, clinics=patient_count // 100),
            Peer("mixedlm", "peer_mixedlm.py", "linear", add_regression_columns),
            published=True,
        )
    for patient_count in (2000, 20_000):
        yield create_outcome_case(
            f"unstructured, {patient_count:,}",
            partial(simulate_trial, patient_count),
            Peer("mmrm", "peer.R", "mmrm", add_regression_columns),
            covariance="unstructured",
        )
    prepare_binary_data = partial(add_regression_columns, should_keep_baseline=True)
    for patient_count in (500, 5000):
        yield create_outcome_case(
            f"binary, {patient_count:,}",
            partial(simulate_trial, patient_count, outcome_type="binary"),
            Peer("mixedlm", "peer_mixedlm.py", "binary", prepare_binary_data),
            should_time_cold_start=patient_count == 500,
        )


def generate_outcome_design_cases():
    yield create_outcome_case(
        "ordinal, 2,000 in 20 clinics",
        partial(simulate_trial, 2000, clinics=20, outcome_type="ordinal"),
        Peer("clmm", "peer.R", "clmm", partial(add_regression_columns, should_keep_baseline=True)),
        outcome_type="ordinal",
    )
    yield create_outcome_case(
        "2,000 in 5 arms, 30 covariates",
        lambda: inputs.add_covariates(simulate_trial(2000, clinics=40, arms=FIVE_ARMS), COVARIATES),
        covariates=",".join(COVARIATES),
    )
    yield create_outcome_case(
        "20,000 at irregular times", partial(simulate_trial, 20_000, time_jitter=0.3, clinics=200)
    )
    yield create_outcome_case(
        "30,000 in 3,000 clinics", partial(simulate_trial, 30_000, clinics=3000)
    )


def generate_sampler_cases(panel_path):
    single_chain_options = {"published": True, "chains": 1, "draws": 20_000, "workers": 1}
    yield Case(
        "costs",
        "1,000 effective draws, scenario 1",
        options=single_chain_options,
        load_data=partial(inputs.load_scenario_panel, panel_path),
        peer=Peer("NumPyro", "peer_numpyro.py", "[-1, 0.5, 3.5]", lambda data: data),
    )
    yield Case(
        "costs",
        "1,000 effective draws, RAND",
        options=single_chain_options | {"control": 0, "randomized": True},
        load_data=inputs.load_rand_panel,
        peer=Peer("NumPyro", "peer_numpyro.py", "[]", lambda data: data),
    )


def generate_cost_cases():
    for patient_count in (1000, 10_000, 100_000, 1_000_000):
        practice_count = min(max(20, patient_count // 25), 3000)
        yield Case(
            "costs",
            f"{patient_count:,} patients in {practice_count:,} practices",
            options=COST_OPTIONS,
            load_data=partial(simulate_cost_panel, patient_count, practices=practice_count),
            should_time_cold_start=patient_count == 1000,
            is_huge=patient_count >= 100_000,
        )
    yield Case(
        "costs",
        "10,000 patients with a 200-level covariate",
        options=COST_OPTIONS | {"covariates": "county"},
        load_data=lambda: inputs.add_counties(simulate_cost_panel(10_000), 200),
    )
    yield Case(
        "costs",
        "4,000 in 5 arms, 30 covariates",
        options=COST_OPTIONS | {"covariates": ",".join(COVARIATES)},
        load_data=lambda: inputs.add_covariates(
            simulate_cost_panel(4000, arms=FIVE_ARMS), COVARIATES
        ),
    )
    yield Case(
        "costs",
        "2,000 in 6 practices, 48 periods",
        options=COST_OPTIONS,
        load_data=partial(simulate_cost_panel, 2000, periods=48, practices=6),
    )
    yield Case(
        "costs",
        "4,000 at irregular times, 80% zeros",
        options=COST_OPTIONS,
        load_data=lambda: inputs.add_time_jitter_and_zeros(simulate_cost_panel(4000)),
    )


def generate_comparator_cases(panel_path):
    for patient_count in (200, 2000, 20_000):
        yield Case(
            "compare",
            f"{patient_count:,} patients, 8 periods",
            options=COST_OPTIONS,
            load_data=partial(simulate_cost_panel, patient_count, periods=8),
            should_time_cold_start=patient_count == 200,
            is_huge=patient_count == 20_000,
        )
    for model in ("gamma", "probit_lognormal"):
        yield Case(
            "comparator",
            model,
            options={"model": model},
            load_data=partial(inputs.load_scenario_panel, panel_path),
            peer=Peer("glmmTMB", "peer.R", model, inputs.add_positive_cost),
        )


def generate_cost_effectiveness_cases():
    options = COST_OPTIONS | {"time_unit": "months", "randomized": True, "threshold": 100_000}
    for patient_count in (2000, 20_000, 200_000):
        yield Case(
            "cost-effectiveness",
            f"{patient_count:,} patients with dropout",
            options=options,
            load_data=partial(inputs.simulate_economic_trial, patient_count),
        )


def generate_power_cases():
    design = {"initial_effect": -4, "clinics": 11, "clinic_size_cv": 0.5}
    for replicate_count in (100, 1000):
        yield Case(
            "power",
            f"11 clinics, all tests, {replicate_count:,} replicates",
            options=design | {"replicates": replicate_count},
            should_time_cold_start=replicate_count == 100,
        )
    yield Case("power", "costs, 1,000 replicates", options={"world": "all_costs_fall"})
    yield Case(
        "power",
        "Table 1, 90,000 fits",
        options={"preset": "tmap", "replicates": 5000, "workers": 1},
        peer=Peer(
            "lme4 refit",
            "peer.R",
            "refit",
            lambda _data: add_regression_columns(simulate_trial(300)),
            fit_count=90_000,
        ),
    )


def generate_data_cases():
    for line_count in (100_000, 1_000_000, 10_000_000):
        yield Case(
            "panel",
            f"{line_count:,} lines",
            options=partial(inputs.write_claim_files, line_count=line_count),
        )
    for patient_count in (4000, 40_000, 400_000):
        yield Case(
            "simulate costs", f"{patient_count:,} patients", options={"patients": patient_count}
        )


def generate_impact_cases():
    for member_count in (10_000, 100_000):
        write_files = partial(inputs.write_plan_files, member_count=member_count)
        description = f"{member_count:,} members, 48 months"
        yield Case("impact", description, options=write_files)


def list_cases(panel_path):
    """Return every case in table order. `panel_path` is a sample of scenario 1, or None."""
    return [
        *generate_outcome_size_cases(),
        *generate_outcome_peer_cases(),
        *generate_outcome_design_cases(),
        *generate_sampler_cases(panel_path),
        *generate_cost_cases(),
        *generate_comparator_cases(panel_path),
        *generate_cost_effectiveness_cases(),
        *generate_power_cases(),
        *generate_data_cases(),
        *generate_impact_cases(),
        Case("demo", "claims to report, 20,000 members", should_time_cold_start=True),
    ]
