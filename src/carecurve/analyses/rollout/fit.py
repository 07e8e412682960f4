"""The `rollout` analysis: the effect of a program that started at different times."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from carecurve.analyses.rollout.callaway_santanna import fit_callaway_santanna
from carecurve.analyses.rollout.checks import compute_trend_bounds, run_trend_checks
from carecurve.analyses.rollout.doubly_robust import WeightingFactory
from carecurve.analyses.rollout.effects import Effects
from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.preparation import ARM_NAME, load_rollout
from carecurve.analyses.rollout.randomized import (
    iterate_secondary_estimates,
    summarize_wedge_effects,
)
from carecurve.analyses.rollout.robust import RobustFit, fit_robust
from carecurve.analyses.rollout.rows import (
    align_starts,
    build_wedge_rows,
    compute_period_length,
    index_periods,
    select_comparable_rows,
)
from carecurve.analyses.rollout.sample import (
    count_by_event_time,
    describe_denominator,
    summarize_cohorts,
)
from carecurve.analyses.rollout.totals import build_total_estimates, compute_period_fee
from carecurve.analyses.rollout.units import UnitPanel, build_unit_panel, collapse_cross_sections
from carecurve.analyses.rollout.verdicts import build_verdict, classify_course
from carecurve.analyses.rollout.wording import EffectLabels
from carecurve.analyses.subgroups import analyze_subgroups
from carecurve.data.covariates import build_covariate_design
from carecurve.data.panel import Panel, select_variable_rows
from carecurve.data.readers.dispatch import DataSource
from carecurve.results.checks import Finding
from carecurve.results.diagnostics.rollout import RolloutDiagnostics, RolloutSample
from carecurve.results.estimates import ALPHA, Estimate
from carecurve.results.record import ResultRecord
from carecurve.results.settings import build_settings
from carecurve.results.verdicts import Verdict

ROBUST_LABELS = {"arm": ARM_NAME, "method": "robust"}
DID_LABELS = {"arm": ARM_NAME, "method": "callaway_santanna"}


@dataclass
class RolloutAnalysis:
    """The results for all patients, or for one subgroup."""

    panel: Panel
    """The rows that were used."""
    effects: Effects
    verdict: Verdict
    findings: list[Finding]
    treated_weight: float
    """The total weight behind the average effect."""
    secondary_estimates: list[Estimate] = field(default_factory=list)
    variances: dict[str, float] = field(default_factory=dict)

    def list_estimates(self) -> list[Estimate]:
        return self.effects.list_estimates(**ROBUST_LABELS) + self.secondary_estimates


def analyze_panel(
    panel: Panel, labels: EffectLabels, comparison_count: int = 1, has_secondary: bool = True
) -> RolloutAnalysis:
    """Reach the verdict for `panel`. `has_secondary` adds the estimates that it does not need."""
    panel = align_starts(panel, labels.options)
    analyze = _analyze_trial if labels.options.randomized else _analyze_staggered
    return analyze(panel, labels, comparison_count, has_secondary)


def _analyze_staggered(
    panel: Panel, labels: EffectLabels, comparison_count: int, has_secondary: bool
) -> RolloutAnalysis:
    options = labels.options
    panel, wider_panel, is_cross_section = select_comparable_rows(panel, options)

    def create_factory(rows: Panel) -> WeightingFactory:
        unit_rows = collapse_cross_sections(rows, options) if is_cross_section else rows
        return WeightingFactory(build_unit_panel(unit_rows, options))

    factory = create_factory(panel)
    fit = fit_robust(factory, options.is_proportional)
    course = classify_course(fit.effects, options.benefit_sign, ALPHA / comparison_count)
    findings = run_trend_checks(fit, course, labels)
    verdict = build_verdict(course, findings, fit.effects, labels, comparison_count)
    treated_weight = float(fit.contrasts.sizes[fit.contrasts.is_treated].sum())
    analysis = RolloutAnalysis(panel, fit.effects, verdict, findings, treated_weight)
    if has_secondary:
        analysis.panel = _add_design_notes(panel, fit, is_cross_section)
        analysis.secondary_estimates = _list_secondary_estimates(factory.units, fit)
        did_factory = factory if wider_panel is panel else create_factory(wider_panel)
        analysis.secondary_estimates += _list_did_estimates(did_factory)
    return analysis


def _add_design_notes(panel: Panel, fit: RobustFit, is_cross_section: bool) -> Panel:
    if fit.has_omitted_cells:
        panel = panel.add_note(
            "Some treated periods of some cohorts have no untreated units with a baseline and "
            "similar covariates. They have no estimate, and the averages omit them."
        )
    is_same_patient = np.diff(panel.patient) == 0
    varying_names = [
        f"'{name}'"
        for name, variable in panel.covariates.items()
        if (is_same_patient & (variable.values[1:] != variable.values[:-1])).any()
    ]
    if varying_names and not is_cross_section:
        panel = panel.add_note(
            f"Covariates that vary over time ({', '.join(varying_names)}) are held at each unit's "
            "first value, because later values can absorb the effect."
        )
    return panel


def _list_secondary_estimates(units: UnitPanel, fit: RobustFit) -> list[Estimate]:
    estimates = fit.cells.list_estimates(units.starts, units.times, **ROBUST_LABELS)
    if bounds := compute_trend_bounds(fit):
        estimates += bounds.build_estimates(**ROBUST_LABELS)
    return estimates


def _list_did_estimates(factory: WeightingFactory) -> list[Estimate]:
    if (fit := fit_callaway_santanna(factory)) is None:
        return []
    effects, cells = fit
    cell_estimates = cells.list_estimates(factory.units.starts, factory.units.times, **DID_LABELS)
    return effects.list_estimates(**DID_LABELS) + cell_estimates


def _analyze_trial(
    panel: Panel, labels: EffectLabels, comparison_count: int, has_secondary: bool
) -> RolloutAnalysis:
    # These imports load Numba, which the observational analysis does not need.
    from carecurve.analyses.rollout.stepped_wedge import fit_stepped_wedge
    from carecurve.analyses.rollout.stepped_wedge_checks import check_baseline_balance

    options = labels.options
    lead_times = panel.get_auxiliary_values("start") - panel.time
    is_anticipating = (lead_times > 0) & (lead_times <= options.anticipation)
    panel = panel.filter_rows(~is_anticipating, "in the anticipation window")
    first_values = select_variable_rows(panel.covariates, panel.first_row_indices[panel.patient])
    rows = build_wedge_rows(replace(panel, covariates=first_values), panel.unit_indices)
    fit = fit_stepped_wedge(rows, str(options.outcome_type), has_secondary)
    effects = summarize_wedge_effects(fit, compute_period_length(index_periods(panel)[0]))
    course = classify_course(effects, options.benefit_sign, ALPHA / comparison_count)
    balance = check_baseline_balance(rows)
    findings = [Finding(balance, balance.status == "warning" and course.claim is not None)]
    return RolloutAnalysis(
        replace(panel, notes=(*panel.notes, *fit.notes)),
        effects,
        build_verdict(course, findings, effects, labels, comparison_count),
        findings,
        float(rows.weights[rows.exposure_times > 0].sum()),
        list(iterate_secondary_estimates(fit)),
        fit.variances,
    )


def _analyze_subgroup(
    labels: EffectLabels, panel: Panel, comparison_count: int
) -> tuple[Panel, list[Estimate], list[Verdict]]:
    """Return the treated rows only, because their patient count decides what may be shared."""
    analysis = analyze_panel(panel, labels, comparison_count, has_secondary=False)
    is_treated = analysis.panel.time >= analysis.panel.get_auxiliary_values("start")
    return (
        analysis.panel.filter_rows(is_treated, None),
        analysis.list_estimates(),
        [analysis.verdict],
    )


def _validate_covariates(panel: Panel) -> None:
    """Raise `InputError` for a covariate that is constant or collinear over the patients."""
    if panel.covariates:
        is_first_row = np.diff(panel.patient, prepend=-1) != 0
        build_covariate_design(panel.filter_rows(is_first_row, None))


def analyze_rollout(source: DataSource, options: RolloutOptions) -> ResultRecord:
    """Estimate the effect of the staggered program in `source`."""
    data = load_rollout(source, options)
    _validate_covariates(data.panel)
    labels = EffectLabels(data.options, describe_denominator(data.panel, data.options))
    period_fee = compute_period_fee(data.panel, data.options)
    with threadpool_limits(options.workers):
        analysis = analyze_panel(data.panel, labels)
        subgroups = analyze_subgroups(data.panel, 1, partial(_analyze_subgroup, labels))
    panel = analysis.panel
    totals = []
    if labels.is_cost and not options.weights and (average := analysis.verdict.effect):
        exposure = analysis.treated_weight
        totals = build_total_estimates(average, exposure, period_fee, options.fixed_cost)
    keys = analysis.effects.keys
    event_times = np.array([keys[index].time for index in analysis.effects.find_indices("effect")])
    return ResultRecord.from_schemas(
        "rollout",
        estimates=(*analysis.list_estimates(), *totals, *subgroups.estimates),
        verdicts=subgroups.combine_verdicts([analysis.verdict]),
        sample=RolloutSample(
            **panel.summarize_sample(),
            patients_by_subgroup={
                label: counts[ARM_NAME] for label, counts in subgroups.patient_counts.items()
            },
            period_count=len(index_periods(panel)[0]),
            cohorts=summarize_cohorts(panel, data.date_by_time),
            counts_by_event_time=count_by_event_time(panel, event_times),
        ),
        diagnostics=RolloutDiagnostics(
            denominator=labels.denominator,
            checks=[finding.check for finding in analysis.findings],
            variances={**analysis.variances},
            period_fee=period_fee,
        ),
        notes=(*panel.notes, *subgroups.notes),
        settings=build_settings(data.options, source),
    )
