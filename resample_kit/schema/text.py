"""Tokenization of text in any script, and detection of columns that are worth tokenizing."""

import re
from collections import Counter

import numpy as np

from resample_kit.io.cells import cell_to_text, sample_cells
from resample_kit.schema.frames import tokenize_name
from resample_kit.schema.identifiers import has_id_or_serial_name
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han and Hangul, in which spaces do not delimit words.
UNSPACED = (
    r"\u0e01-\u0fff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
    r"\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003134f"
)
UNSPACED_MARKS = (
    r"\u0e30-\u0e3a\u0e47-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ecd\u0f71-\u0fbc\u102b-\u103e\u17b4-\u17d3"
)
# `\w` excludes combining marks: accents, Hebrew and Arabic points, and Indic vowel signs.
MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\u0900-\u0963\u0966-\u0dff"
EMOJI = r"\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"
# A token is a word, an emoji, or one character of an unspaced script with its marks. Token bigrams
# are thus character bigrams in Chinese. Character n-grams in every script scored lower on
# some English text, and gave 9 to 25 times as many terms.
TOKEN_PATTERN = rf"(?:[^\W{UNSPACED}]|[{MARKS}]){{2,}}|[{UNSPACED}{EMOJI}][{UNSPACED_MARKS}]*"
UNSPACED_PATTERN = re.compile(rf"[{UNSPACED}{EMOJI}]")
UNSPACED_CHARACTERS_PER_WORD = 3

# Cells that occur this often on average are categories, however many words they have.
MIN_CATEGORY_REPETITIONS = 20
PART_SAMPLE_SIZE = 1000
# A part repeats if at least this many distinct cells have it, and at least this many lack it.
MIN_PART_COUNT, MIN_PART_FRACTION = 5, 0.02
MIN_NUMERIC_PART_COVERAGE = 0.2  # groups of digits also repeat by chance


def is_free_text(name: str, uniques: np.ndarray, unique_count: int, value_count: int) -> bool:
    """Return whether the distinct cells `uniques`, of `value_count` rows, are phrases."""
    mean_word_count = np.mean([_count_words(cell_to_text(cell)) for cell in sample_cells(uniques)])
    # A personal name has two words, and is no more predictive than an identifier.
    is_phrase = mean_word_count >= (2.5 if "name" in tokenize_name(name) else 2)
    if unique_count <= MAX_ONE_HOT_CATEGORIES:
        return bool(is_phrase and unique_count > 0.9 * value_count)
    if mean_word_count >= 6:
        return unique_count > value_count / MIN_CATEGORY_REPETITIONS
    return bool(is_phrase and unique_count > value_count / 2)


def has_repeating_parts(name: str, uniques: np.ndarray) -> bool:
    """Return whether distinct cells share tokens, as e-mail addresses, URLs, paths and tags do."""
    texts = [cell_to_text(cell).lower() for cell in sample_cells(uniques, PART_SAMPLE_SIZE)]
    is_personal_name = "name" in tokenize_name(name) and all(" " in text for text in texts[:10])
    if is_personal_name or has_id_or_serial_name(name):
        return False
    token_sets = [set(re.findall(TOKEN_PATTERN, text)) for text in texts]
    counts = Counter(token for tokens in token_sets for token in tokens)
    min_count = max(MIN_PART_COUNT, MIN_PART_FRACTION * len(texts))
    parts = {token for token in counts if min_count <= counts[token] <= len(texts) - min_count}
    coverage = np.mean([not parts.isdisjoint(tokens) for tokens in token_sets])
    return bool(coverage >= MIN_NUMERIC_PART_COVERAGE or not all(map(str.isdecimal, parts)))


def _count_words(text: str) -> float:
    spaced_text, unspaced_count = UNSPACED_PATTERN.subn(" ", text)
    spaced_count = sum(not word.isdecimal() for word in spaced_text.split())
    return spaced_count + unspaced_count / UNSPACED_CHARACTERS_PER_WORD
