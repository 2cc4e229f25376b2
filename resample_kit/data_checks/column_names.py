"""Heuristics for the role of a column, from its name."""

from resample_kit.schema.frames import tokenize_name
from resample_kit.schema.identifiers import has_id_name

SUBJECT_WORDS = {"patient", "subject", "participant", "person", "individual", "donor", "animal"}
IDENTIFIER_WORDS = {"id", "no", "nr", "num", "number", "index", "idx", "code", "key", "name", "#"}
TIME_WORDS = {"time", "t", "ts", "timestamp", "datetime", "date", "epoch", "step", "period"}
TIME_WORDS |= {"year", "yr", "quarter", "month", "week", "day", "hour", "dt"}
ATTRIBUTE_DATE_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}
ATTRIBUTE_DATE_WORDS |= {"built", "expiry", "expires"}


def is_study_subject_name(name: str) -> bool:
    """Return True for names such as `patient` and `subject_no`, but not `patient_class`."""
    words = set(tokenize_name(name)) - IDENTIFIER_WORDS
    return len(words) == 1 and words <= SUBJECT_WORDS


def is_group_name(name: str) -> bool:
    """Return whether `name` suggests an identifier or a study subject."""
    return has_id_name(name) or is_study_subject_name(name)


def has_time_word(name: str) -> bool:
    """Return True for names such as `day`, `lead_time` and `created_at`."""
    words = tokenize_name(name)
    return bool(TIME_WORDS.intersection(words)) or words[-1:] == ["at"]


def is_time_name(name: str) -> bool:
    """Return True for names such as `day` and `week_no`, but not `lead_time`."""
    words = set(tokenize_name(name)) - IDENTIFIER_WORDS
    return bool(words) and words <= TIME_WORDS


def is_attribute_date_name(name: str) -> bool:
    """Return True for names such as `birth_date`, which is not the time of the observation."""
    return bool(ATTRIBUTE_DATE_WORDS.intersection(tokenize_name(name)))
