"""Fill Numba's cache before the tests, whose processes would each compile every kernel."""

from concurrent.futures import ProcessPoolExecutor

import carecurve


def compile_cost_sampler():
    data = carecurve.simulate_costs(patients=100, practices=10, periods=4).data
    carecurve.fit_costs(data, control="usual_care", draws=20, workers=1)


def compile_mixed_models():
    for outcome_type in ("continuous", "binary"):
        carecurve.estimate_power(
            initial_effect=-1, outcome_type=outcome_type, clinics=8, replicates=10, workers=1
        )


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as executor:
        for future in [
            executor.submit(task) for task in (compile_cost_sampler, compile_mixed_models)
        ]:
            future.result()
