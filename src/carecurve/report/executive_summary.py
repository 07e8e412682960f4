"""The content of a first page: the answer, its key figures, and how far to trust it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from carecurve.report.blocks import ReportTable, StatusMessage
from carecurve.results.estimates import Estimate
from carecurve.results.formatting import START_LABEL, format_time_point
from carecurve.results.rounding import StepFormatter, format_rounded, format_rounded_number
from carecurve.results.verdicts import Direction, Verdict

# The first page quotes this many warnings and names the others, so that it fits one sheet.
MAX_QUOTED_WARNINGS = 3
DEFAULT_INTERVAL_LABEL = "95% interval"
INCONCLUSIVE_STATUS = "Inconclusive"
PERSISTENCE_BY_PATTERN = {
    "increasing": "Yes, it grew",
    "constant": "No clear fading",
    "delayed": "It built up over time",
    "declining": "No, it faded",
    "catching_up": "No, the control was catching up",
    "inevitable_decline": "No, both arms worsened",
    "benefit": "Unknown: one follow-up",
}


class Answer(NamedTuple):
    """One question and its answer."""

    question: str
    text: str


class KeyFigure(NamedTuple):
    """One prominent number, and its interval as "low to high"."""

    label: str
    value: str
    interval: str = ""
    note: str = ""


@dataclass(frozen=True)
class SummaryCard:
    """The short answer about one comparison."""

    headline: str
    """One plain sentence that names the arm."""
    title: str = ""
    direction: Direction | None = None
    """Selects the color. `AnalysisView` copies it from the verdict."""
    answers: Sequence[Answer] = ()
    figures: Sequence[KeyFigure] = ()
    """At most six."""
    explanation: str = ""
    """A sentence or two under the headline."""
    status: str = ""
    """The conclusion in a word or two, such as "Saving". Default: `format_status`."""
    next_step: str = ""
    """What would settle an unclear result."""

    def format_text(self) -> str:
        """Return the sentences of the card as one paragraph."""
        return " ".join(filter(None, (self.headline, self.explanation, self.next_step)))


@dataclass(frozen=True)
class FirstPage:
    """The short answer of one result. Its chart is the first of the view's plots."""

    cards: Sequence[SummaryCard]
    scope: str = ""
    table: ReportTable | None = None
    trust: Sequence[str | StatusMessage] = ()
    footnote: str = ""
    interval_label: str = DEFAULT_INTERVAL_LABEL


def build_key_figure(
    label: str,
    estimate: Estimate,
    format_value: StepFormatter = format_rounded_number,
    note: str = "",
) -> KeyFigure:
    """Return `estimate` as a key figure, at the precision that its interval supports."""
    return KeyFigure(label, *format_rounded(estimate, format_value), note)


def format_arm_subject(arm: str | None) -> str:
    """Return `arm` as the subject of a sentence. The default name "program" needs an article."""
    return "The program" if arm in (None, "program") else str(arm)


def split_sentences(text: str, labels: Iterable[str | None] = ()) -> list[str]:
    """Return the sentences of `text`. Punctuation in quotes or in `labels` ends no sentence."""
    protected = [re.escape(label) for label in labels if label and re.search(r"[.?] ", f"{label} ")]
    token = "|".join([*protected, r"(?<!\w)'[^']*'", r"[^.?]", r"[.?](?! |$)"])
    return [sentence.strip() for sentence in re.findall(rf"(?:{token})+[.?]?", text)] or [text]


def build_inconclusive_card(sentences: Sequence[str]) -> SummaryCard:
    """Return the card of an inconclusive verdict: the statement, the cause and the next step."""
    headline, *cause = sentences
    headline = headline.replace("whether program ", "whether the program ")
    next_step = cause.pop() if len(cause) > 1 else ""
    return SummaryCard(headline, explanation=" ".join(cause), next_step=next_step)


def build_trust_blocks(
    sentences: Sequence[str], checks: Sequence[StatusMessage], cards: Sequence[SummaryCard]
) -> list[str | StatusMessage]:
    """Return `sentences` with a tally of `checks`, then the warnings that `cards` do not quote."""
    card_text = " ".join(card.format_text() for card in cards)
    warnings = [
        check for check in checks if check.status == "warning" and check.text not in card_text
    ]
    paragraph = " ".join([*sentences, *_list_tally_sentences(checks)])
    blocks: list[str | StatusMessage] = [paragraph] if paragraph else []
    # A check can quote the estimate, which an inconclusive first page must not show.
    is_inconclusive = bool(cards) and all(card.status == INCONCLUSIVE_STATUS for card in cards)
    quoted_count = 0 if is_inconclusive else MAX_QUOTED_WARNINGS
    blocks += warnings[:quoted_count]
    if other_warnings := warnings[quoted_count:]:
        titles = "; ".join(check.title for check in other_warnings)
        blocks.append(StatusMessage("warning", "Other failed checks", f"{titles}."))
    return blocks


def _list_tally_sentences(checks: Sequence[StatusMessage]) -> list[str]:
    statuses = [check.status for check in checks]
    passed_count = statuses.count("passed")
    run_count = passed_count + statuses.count("warning")
    sentences = []
    if run_count:
        sentences.append(f"Checks passed: {passed_count} of {run_count}.")
    if run_count < len(statuses):
        sentences.append(f"Another {len(statuses) - run_count} could not be run.")
    return sentences if run_count or not statuses else ["No check could be run."]


def format_status(verdict: Verdict) -> str:
    """Return the conclusion of `verdict` in a word or two, or "" if it has no direction."""
    if verdict.pattern == "inconclusive":
        return INCONCLUSIVE_STATUS
    if is_mixed(verdict):
        return "Mixed"
    statuses = {"benefit": "Benefit", "harm": "Harm", "unclear": "No clear effect", None: ""}
    return statuses[verdict.direction]


def is_mixed(verdict: Verdict) -> bool:
    """Return whether `verdict` found a benefit at some times and harm at others."""
    is_null = verdict.pattern in ("no_clear_effect", "inconclusive")
    return verdict.direction == "unclear" and not is_null


def build_timing_answers(
    verdict: Verdict, time_unit: str | None, onset_label: str | None = None
) -> list[Answer]:
    """Return the onset and persistence of a benefit. `onset_label` names the onset's period."""
    answers = []
    if verdict.onset is not None:
        label = format_time_point(verdict.onset, time_unit)
        text = f"Clear {'from' if label == START_LABEL else 'by'} {label}"
        answers.append(
            Answer("From when?", f"First clear in {onset_label}" if onset_label else text)
        )
    if verdict.direction == "benefit" and verdict.pattern in PERSISTENCE_BY_PATTERN:
        answers.append(Answer("Did it last?", PERSISTENCE_BY_PATTERN[verdict.pattern]))
    return answers
