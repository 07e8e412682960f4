"""`RolloutView`, with its first page and methods paragraph."""

from typing import Self

from carecurve.analyses.rollout.options import RolloutOptions
from carecurve.analyses.rollout.sample import find_aggregate_noun
from carecurve.analyses.rollout.totals import TOTAL_TERMS
from carecurve.analyses.rollout.wording import EffectLabels
from carecurve.report.blocks import Plot, Section
from carecurve.report.cells import format_count, format_label
from carecurve.report.executive_summary import SummaryCard, build_key_figure, build_timing_answers
from carecurve.report.views.base import AnalysisView
from carecurve.report.views.rollout.suppression import suppress_rollout_record
from carecurve.report.views.rollout.tables import build_rollout_sections
from carecurve.report.views.savings import (
    CostEffects,
    build_savings_card,
    define_savings_figures,
    get_saving_label,
)
from carecurve.report.views.trend_bounds import TREND_BOUND_TERMS, list_breakdown_sentences
from carecurve.results.diagnostics.rollout import RolloutDiagnostics, RolloutSample
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import format_time_unit
from carecurve.results.record import ResultRecord
from carecurve.results.rounding import format_rounded, format_rounded_percent, transform_estimate
from carecurve.results.settings import restore_options
from carecurve.results.verdicts import Verdict

# Savings are shown as positive, and risk differences in percentage points.
DISPLAY_SCALE_BY_OUTCOME_TYPE = {"cost": -1, "binary": 100}


class RolloutView(AnalysisView):
    """The view of a `rollout` result."""

    title = "Program rollout"
    published_terms = (
        "*effect",
        "*ratio",
        "*_average",
        "effect_band",
        *TOTAL_TERMS,
        *TREND_BOUND_TERMS,
    )
    # Single cells are the smallest groups, and together they would undo the hiding of a cohort.
    withheld_terms = ("group_time_effect*", "calendar_effect")

    def __init__(self, record: ResultRecord) -> None:
        super().__init__(record)
        self.options = restore_options(RolloutOptions, record.settings)
        self.sample = RolloutSample.model_validate(record.sample)
        self.diagnostics = RolloutDiagnostics.model_validate(record.diagnostics)
        self.labels = EffectLabels(self.options, self.diagnostics.denominator)
        self.aggregate_noun = find_aggregate_noun(self.options)

    @property
    def effect_label(self) -> str:
        """The name and unit of the effects that `convert_effect` returns."""
        if self.labels.is_cost:
            return f"{get_saving_label(self)} {self.labels.denominator}"
        name = "Difference" if self.inconclusive_arms else "Effect"
        is_binary = self.options.outcome_type == "binary"
        return f"{name} {'in percentage points' if is_binary else self.labels.denominator}".strip()

    def convert_effect(self, effect: Estimate) -> Estimate:
        """Return a stored difference on the scale that tables and plots show."""
        scale = DISPLAY_SCALE_BY_OUTCOME_TYPE.get(str(self.options.outcome_type), 1)
        return transform_estimate(effect, scale)

    def find_effects(self, term: str, method: str = "robust", **labels: object) -> list[Estimate]:
        """Return the converted estimates of `term`."""
        return list(map(self.convert_effect, self.record.find(term, method=method, **labels)))

    def suppress_small_counts(self) -> Self:
        return type(self)(suppress_rollout_record(self))

    def build_plots(self) -> list[Plot]:
        from carecurve.report.views.rollout.plots import build_rollout_plots

        return build_rollout_plots(self)

    def _build_analysis_sections(self) -> list[Section]:
        return [self._build_checks_section(self.diagnostics.checks), *build_rollout_sections(self)]

    def _build_summary_card(self, verdict: Verdict) -> SummaryCard:
        if verdict.effect is None:
            return super()._build_summary_card(verdict)
        onset_label = None if verdict.onset is None else self.labels.format_onset(verdict.onset)
        answers = build_timing_answers(verdict, self.options.time_unit, onset_label)
        ratio = self.find_first("average_ratio", method="robust")
        is_early_benefit = verdict.pattern == "declining" and (verdict.effect.p_value or 0) >= 0.05
        if self.labels.is_cost and not is_early_benefit:
            total, cost, net, net_return = map(self.find_first, TOTAL_TERMS)
            effects = CostEffects(
                verdict.effect, self.labels.denominator, ratio, total, cost, net, net_return
            )
            return build_savings_card(verdict, effects, answers)
        average = self.convert_effect(verdict.effect)
        figures = [build_key_figure(f"{self.effect_label}, on average", average)]
        figures += [
            build_key_figure("In the first treated period", initial)
            for initial in self.find_effects("initial_effect")
        ]
        if ratio:
            change = transform_estimate(ratio, offset=-1)
            figures.append(build_key_figure("Relative change", change, format_rounded_percent))
        headline = self._split_verdict(verdict)[0].removesuffix(".")
        if is_early_benefit:
            headline += " at first"
        elif verdict.direction != "unclear":
            is_binary = self.options.outcome_type == "binary"
            unit = "percentage points" if is_binary else self.labels.denominator
            headline += f" by about {format_rounded(average)[0].removeprefix('-')} {unit}".rstrip()
        return SummaryCard(f"{headline}.", answers=answers, figures=figures)

    def _describe_scope(self) -> str:
        sample = self.sample
        noun = "units" if self.aggregate_noun else "patients"
        scope = f"{format_label(format_count(sample.patient_count))} {noun}"
        if sample.cluster_count:
            scope += f" in {sample.cluster_count:,} clusters"
        start_count = sum(cohort.start is not None for cohort in sample.cohorts)
        starts = "one start date" if start_count == 1 else f"{start_count} start dates"
        return f"{scope}, with {starts}, over {sample.period_count} calendar periods."

    def _list_trust_sentences(self) -> list[str]:
        if self.options.randomized:
            return ["The start dates were assigned at random."]
        assumption = (
            "The start dates were not randomized. The result assumes that, without the program, "
            "the units that started would have changed like those that had not."
        )
        return [assumption, *list_breakdown_sentences(self)]

    def _define_key_figures(self) -> str:
        scope = "Figures cover the treated periods"
        scope += "." if self.options.randomized else " that have an untreated comparison."
        if self.labels.is_cost:
            has_return = bool(self.record.find("return_on_investment"))
            return f"{scope} {define_savings_figures(has_return)}"
        definition = "An effect is the outcome with the program minus that without it."
        return f"{scope} {definition} For this outcome, {self.options.better} is better."

    def _list_methods_sentences(self) -> list[str]:
        options = self.options
        if options.randomized:
            sentences = [
                "We fitted a mixed model to the cluster-period means, with period effects, one "
                "effect for each exposure time, and cluster and cluster-period variation.",
                "Intervals use the CR2 cluster sandwich with Bell-McCaffrey degrees of freedom.",
            ]
        else:
            sentences = [
                "For each start date and period, we compared the change from each unit's mean over "
                f"all earlier periods with the same change among {options.comparison} units, "
                f"assuming {'proportional' if options.is_proportional else 'additive'} trends.",
                "Each interval is the wider of two: from a cluster sandwich, and from a covariance "
                "pooled over clusters (Pan 2001).",
                "The change in the effect is a slope within cohorts, per "
                f"{format_time_unit(options.time_unit)}.",
            ]
        if options.covariates:
            method = "regression" if options.randomized else "doubly robust weighting"
            sentences.append(f"We adjusted for {', '.join(options.covariates)} by {method}.")
        if options.weights:
            sentences.append(f"Rows were weighted by {options.weights}.")
        if options.anticipation:
            sentences.append(
                f"Periods within {options.anticipation:g} of a start were not used as untreated."
            )
        return sentences
