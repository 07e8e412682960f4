"""The `cost-effectiveness` analysis: whether a gain in health was worth its cost."""

from collections.abc import Sequence

import numpy as np

from carecurve.analyses.cost_effectiveness.checks import ComparisonChecks
from carecurve.analyses.cost_effectiveness.estimates import (
    build_increment_estimates,
    build_net_benefit_estimates,
    choose_curve_thresholds,
    estimate_ratio,
)
from carecurve.analyses.cost_effectiveness.increments import IncrementFitter, Increments, Method
from carecurve.analyses.cost_effectiveness.options import CostEffectivenessOptions
from carecurve.analyses.cost_effectiveness.preparation import EconomicData, load_economic_data
from carecurve.analyses.cost_effectiveness.verdicts import (
    DIRECTION_BY_PATTERN,
    DecisionRule,
    format_conclusion,
)
from carecurve.analyses.cost_effectiveness.wording import describe_increments, describe_ratio
from carecurve.data.readers.dispatch import DataSource
from carecurve.results.checks import Finding
from carecurve.results.diagnostics.cost_effectiveness import (
    CostEffectivenessDiagnostics,
    RatioSummary,
)
from carecurve.results.estimates import ALPHA, Estimate
from carecurve.results.formatting import format_multiplicity_note
from carecurve.results.record import ResultRecord
from carecurve.results.sample import PanelSample, PatientsByTime
from carecurve.results.settings import build_settings
from carecurve.results.verdicts import Verdict

PRIMARY_METHOD: Method = "adjusted"


def analyze_cost_effectiveness(
    source: DataSource, options: CostEffectivenessOptions
) -> ResultRecord:
    """Compare each arm's costs and QALYs in `source` with those of the control."""
    data, options = load_economic_data(source, options)
    arms = data.panel.arms
    fitter = IncrementFitter(data)
    rule = DecisionRule(options.threshold, ALPHA / (len(arms) - 1))
    primary = fitter.fit_increments(PRIMARY_METHOD)
    curve_thresholds = choose_curve_thresholds(primary[0], options.threshold)
    estimates, verdicts, checks, ratios = [], [], [], {}
    for arm, increments in enumerate(primary, 1):
        rows, ratios[arms[arm]] = _build_estimates(increments, arms[arm], PRIMARY_METHOD, options)
        findings = ComparisonChecks(data, fitter, rule, arm, increments).run_checks(
            options.randomized
        )
        pattern = rule.classify_increments(increments)
        verdicts.append(_build_verdict(pattern, findings, rows, ratios[arms[arm]], arms, options))
        checks += [finding.check for finding in findings]
        estimates += rows
        for threshold in curve_thresholds:
            estimates += build_net_benefit_estimates(
                increments, threshold, f"[{threshold:.0f}]", arm=arms[arm], method=PRIMARY_METHOD
            )
    for arm_name, increments in zip(arms[1:], fitter.fit_increments("unadjusted")):
        estimates += _build_estimates(increments, arm_name, "unadjusted", options)[0]
    diagnostics = CostEffectivenessDiagnostics(
        checks=checks,
        ratios=ratios,
        horizon_years=data.horizon_years,
        has_baseline=fitter.has_baseline,
        has_missing_values=bool(data.is_missing.any()),
        uncorrected_covariances={
            name: row.uncorrected_covariance.tolist() for name, row in zip(arms[1:], primary)
        },
    )
    return ResultRecord.from_schemas(
        "cost-effectiveness",
        estimates=[*estimates, *_build_mean_estimates(fitter, arms)],
        verdicts=verdicts,
        sample=_summarize_sample(data, fitter, options),
        diagnostics=diagnostics,
        notes=[*data.panel.notes, *_write_notes(data, options)],
        settings=build_settings(options, source, control=arms[0]),
    )


def _build_estimates(
    increments: Increments, arm: str, method: Method, options: CostEffectivenessOptions
) -> tuple[list[Estimate], RatioSummary]:
    icer, summary = estimate_ratio(increments, arm=arm, method=method)
    rows = [*build_increment_estimates(increments, arm=arm, method=method), icer]
    if options.threshold is not None:
        rows += build_net_benefit_estimates(increments, options.threshold, arm=arm, method=method)
    return rows, summary


def _build_mean_estimates(fitter: IncrementFitter, arms: Sequence[str]) -> list[Estimate]:
    means = fitter.arm_indicators.T @ fitter.totals / fitter.arm_indicators.sum(axis=0)[:, None]
    return [
        Estimate(term, arm=arm, method="unadjusted", estimate=mean)
        for arm, arm_means in zip(arms, means)
        for term, mean in zip(("mean_cost", "mean_qaly"), arm_means)
    ]


def _build_verdict(
    pattern: str,
    findings: Sequence[Finding],
    estimates: Sequence[Estimate],
    summary: RatioSummary,
    arms: Sequence[str],
    options: CostEffectivenessOptions,
) -> Verdict:
    rows = {row.term: row for row in estimates}
    arm = str(rows["icer"].arm)
    effect = rows.get("net_benefit", rows["incremental_qaly"])
    causes = [finding.check.text for finding in findings if finding.is_decisive]
    if causes:
        text = f"These data cannot show whether {arm} was worth its cost. {causes[0]}"
        return Verdict(arm, None, "inconclusive", text, "unclear", effect=effect)
    currency = options.currency
    increments = describe_increments(rows["incremental_cost"], rows["incremental_qaly"], currency)
    text = (
        f"{format_conclusion(pattern, arm, arms[0], options.threshold, currency)} It {increments}. "
        + describe_ratio(rows["icer"], summary, currency)
        + format_multiplicity_note(len(arms) - 1)
    )
    direction = DIRECTION_BY_PATTERN.get(pattern, "unclear")
    return Verdict(arm, None, pattern, text, direction, effect=effect)


def _summarize_sample(
    data: EconomicData, fitter: IncrementFitter, options: CostEffectivenessOptions
) -> PanelSample:
    """A patient counts at a time if alive, with no missing value there."""
    is_counted = ~data.is_missing.any(axis=2) & ~data.is_dead
    visits = slice(1 if options.qaly else 0, None)
    counts = (fitter.arm_indicators.T @ is_counted[:, visits]).astype(np.int64)
    by_time = PatientsByTime(
        times=data.times[visits].tolist(),
        patient_counts=dict(zip(data.panel.arms, counts.tolist())),
    )
    return PanelSample(**data.panel.summarize_sample(), patients_by_time=by_time)


def _write_notes(data: EconomicData, options: CostEffectivenessOptions) -> list[str]:
    notes = []
    if options.utility:
        notes.append(
            f"Time {options.baseline_time:g} is the baseline, whose cost is not in the total. Each "
            "later cost covers the time since the previous visit."
        )
    if (data.horizon_years or 0) > 1.01 and not options.discount_rate:
        notes.append("Follow-up exceeds one year, and nothing is discounted. See --discount-rate.")
    if data.is_missing.any() and options.utility and not data.is_dead.any():
        notes.append(
            "Patients with missing values are assumed to be alive. If some died, mark them as "
            "death in a column exit_reason."
        )
    if options.threshold is None:
        notes.append("Pass --threshold, the willingness to pay for a QALY, for a verdict on value.")
    return notes
