"""The names by which a column's role is recognized, besides those that the readers accept."""

import re
from collections.abc import Iterable

from carecurve.data.identifiers import DEFAULT_CLUSTER_COLUMNS
from carecurve.data.staggered_starts import START_COLUMNS

_PERSON_NAMES = """patient person_id patient_id pat_id member_id member mbr_id member_number
    bene_id beneficiary_id desynpuf_id enrolid subject subject_id subjid participant
    participant_id record_id study_id pid mrn id"""
_CLUSTER_NAMES = (*DEFAULT_CLUSTER_COLUMNS, "center", "centre", "hospital", "facility")

_PANEL_NAMES = {
    "patient": f"{_PERSON_NAMES} unit rownames",
    "arm": """arm group treatment treat treated trt tx condition intervention study_arm
        study_group treatment_arm treatment_group assignment cohort""",
    "time": """time visit period wave timepoint event day days week weeks month months quarter
        quarters year years date visit_date visit_number""",
    "cluster": " ".join(
        f"{name}{suffix}" for name in _CLUSTER_NAMES for suffix in ("", "_id", "_name")
    ),
    "start": f"""{" ".join(START_COLUMNS)} first_treated first_period start_date start_month
        start_quarter start_year go_live_date launch adoption_year""",
    "cost": """cost costs total_cost total_costs spend spending total_spend total_paid paid
        paid_amount expenditure""",
    "utility": "utility utilities eq5d eq5d_index eq5d_utility sf6d hui3",
    "qaly": "qaly qalys total_qaly total_qalys",
    "exposure": "exposure person_years person_time time_at_risk",
    "outcome": "outcome score",
}
# The keys are the Tuva data model's names.
_CLAIMS_NAMES = {
    "person_id": _PERSON_NAMES,
    "claim_id": "clm_id claim_number claim_no claim_num",
    "claim_line_number": "line_number line_num line_no claim_line clm_line_no",
    "service_date": """date_of_service dos svc_date svc_dt srvc_dt service_dt service_from_date
        service_start_date from_date from_dt svcdate incurred_date claim_date""",
    "dispensing_date": "fill_date fill_dt date_filled dispense_date dispensed_date rx_date",
    "claim_end_date": "service_to_date service_end_date thru_date thru_dt",
    "paid_amount": """paid paid_amt amount_paid amt_paid plan_paid plan_paid_amount net_paid
        total_paid netpay payment amount cost""",
    "allowed_amount": "allowed allowed_amt amount_allowed amt_allowed",
    "paid_date": "paid_dt date_paid payment_date adjudication_date",
    "category": "service_category service_type claim_category",
    "admission_date": "admit_date admit_dt admission_dt",
    "discharge_date": "discharge_dt disch_date disch_dt",
    "bill_type_code": "bill_type type_of_bill",
    "revenue_center_code": "revenue_code rev_code rev_cd",
    "place_of_service_code": "place_of_service pos pos_code",
    **{
        f"diagnosis_code_{number}": f"dx{number} diag{number} diagnosis{number} icd{number}"
        for number in range(1, 26)
    },
    "enrollment_start_date": """enrollment_start coverage_start coverage_start_date elig_start
        elig_start_date eligibility_start eligibility_start_date effective_date eff_date eff_dt""",
    "enrollment_end_date": """enrollment_end coverage_end coverage_end_date elig_end elig_end_date
        eligibility_end eligibility_end_date termination_date term_date term_dt""",
    "death_date": "date_of_death dod death_dt",
    "birth_date": "date_of_birth dob birth_dt",
    "arm": _PANEL_NAMES["arm"],
    "index_date": """index_dt program_start program_start_date enrollment_date enroll_date
        enrolled_date enrolled_on referral_date randomization_date go_live go_live_date""",
    "end_date": "program_end program_end_date disenrollment_date graduation_date",
}
PANEL_NAMES_BY_ROLE = {role: tuple(names.split()) for role, names in _PANEL_NAMES.items()}
CLAIMS_NAMES_BY_ROLE = {role: tuple(names.split()) for role, names in _CLAIMS_NAMES.items()}
# A span of coverage and a span in the program can both have these names.
SPAN_START_NAMES = ("start_date", "start", "begin_date", "from_date", "start_dt")
SPAN_END_NAMES = ("end_date", "end", "stop_date", "to_date", "thru_date", "end_dt")
COUNT_NAMES = (
    *("count", "events", "visits", "admissions", "readmissions", "ed_visits", "bed_days"),
    *("hospitalizations", "exacerbations", "seizures", "falls"),
)
CONTROL_LABELS = (
    *("control", "comparison", "placebo", "usual_care", "tau", "treatment_as_usual"),
    *("standard_care", "standard_of_care", "waitlist", "sham", "untreated"),
)


def compact_name(name: str) -> str:
    """Return `name` without case and punctuation, so that MemberID equals member_id."""
    return re.sub(r"[\W_]+", "", name).casefold()


def filter_names(names: Iterable[str], known_names: Iterable[str]) -> list[str]:
    """Return those of `names` that equal one of `known_names`, apart from case and punctuation."""
    known_keys = set(map(compact_name, known_names))
    return [name for name in names if compact_name(name) in known_keys]
