"""Whether a column holds numbers, dates or the levels of a category."""

import re
from datetime import date

from linserve.tables.convert.date_text import MONTH
from linserve.tables.convert.markers import STANDARD
from linserve.tables.convert.number_text import parse_number
from linserve.tables.convert.units import ORDINAL, is_measure, same_unit, unit_key
from linserve.tables.infer.profile import VARIETY, Profile
from linserve.tables.infer.usable import names_an_identifier
from linserve.terms.inputs import InputType
from linserve.terms.levels import BOOLEAN_LEVELS

# Up to this many different values can be a set of labels.
FEW = 12
# So many words can be ways to say "missing".
STRAY_WORDS = 3
# One number in 27 of that size reads as a date such as 20240131, so chance seldom gives this many.
FEWEST_DIGIT_DATES = 4
PERIOD = r"[0-9]{4}(-? ?[qm][0-9]+)?"


def type_of(name: str, profile: Profile) -> InputType:
    counts = profile.counts
    numbers = counts["number"] + profile.cells_in_unit
    figures = max(numbers, counts["date"])
    others = counts["word"] + counts["number"] + counts["date"] + counts["dressed"] - figures
    if counts["declared"]:
        return "category"
    if counts["date"] > numbers:
        return "date" if figures >= others and not _only_resembles_dates(profile) else "category"
    if counts["digit_date"] >= max(FEWEST_DIGIT_DATES, 0.8 * (figures + others)) and len(profile.numbers) > 2:
        return "number" if names_an_identifier(name) else "date"
    if counts["padded"] and not (counts["point"] or counts["comma"] or counts["either"]):
        return "category"
    if (counts["dressed"] or others) and _holds_labels(profile, others):
        return "category"
    if not others:
        return "number"
    # Many different words are a scheme of codes, some of them all digits.
    if len(profile.words) >= VARIETY and others > figures / 10:
        return "category"
    return "number" if figures >= others or _mostly_placeholders(profile) else "category"


def is_boolean(profile: Profile) -> bool:
    if profile.texts is None or profile.counts["number"] or len(profile.texts) > VARIETY:
        return False
    words = {text.lower() for text in profile.texts} - STANDARD
    return bool(words) and words <= set(BOOLEAN_LEVELS)


def _holds_labels(profile: Profile, others: int) -> bool:
    """Whether cells that start with a digit are labels, as 2Story, 3+ and "1. Single" are, and not amounts."""
    unit, few = profile.unit, len(profile.numbers) <= FEW
    # 1A and 1B are labels, where 1K and 1M are amounts.
    if len(profile.units) > 1 and "A" in profile.units and all(len(letter) == 1 for letter in profile.units):
        return True
    if unit is not None and others and len(profile.numbers) <= len(profile.words):
        return True
    if not few or profile.texts is None:
        return False
    texts = {text: count for text, count in profile.texts.items() if text.lower() not in STANDARD}
    if unit is not None and not is_measure(unit):
        # An unknown word is a unit only if every cell has it, and not as in 2WD, 3rd or "1. Single".
        joined = (re.match(r"[0-9.]+[A-Z]|[0-9]+\. ", text) for text in texts)
        return bool(others) or unit_key(unit) == ORDINAL or all(joined)
    if profile.counts["time"] and not others:
        # Ratios, such as 1:20 and 50:50.
        return all(re.fullmatch(r"[1-9][0-9]*:(?!00)[0-9]{2}", text) for text in texts) and _recur(texts)
    # The rest are classes if they recur, and are several or hold a digit, as "10+ years" does. One word is more
    # likely to mean "missing", and a slip of the pen does not recur.
    rest = {text: count for text, count in texts.items() if not _is_amount(text, unit)}
    is_scale = len(rest) > 2 or any(re.search("[0-9]", text) for text in rest)
    return is_scale and len(rest) <= FEW and _recur(rest)


def _is_amount(text: str, unit: str | None) -> bool:
    number = parse_number(text)
    return number is not None and (number.unit is None or same_unit(number.unit, unit))


def _recur(texts: dict[str, int]) -> bool:
    return sum(texts.values()) >= 2 * len(texts)


def _mostly_placeholders(profile: Profile) -> bool:
    """A few words, however often they occur, do not turn measurements into a category."""
    if len(profile.words) > STRAY_WORDS or len(set(map(unit_key, profile.units))) > 1:
        return False
    only_signs = not any(re.search(r"[^\W_]", word) for word in profile.words)
    return len(profile.numbers) > (STRAY_WORDS if only_signs else FEW)


def _only_resembles_dates(profile: Profile) -> bool:
    """Years among their quarters, seasons such as 2010-11, and days without a year, from May-01 to May-31."""
    texts = [text.lower() for text in profile.texts or () if text.lower() not in STANDARD]
    if profile.counts["number"] and texts and all(re.fullmatch(PERIOD, text) for text in texts):
        return True
    if len(texts) > 1 and all(re.fullmatch(r"[0-9]{4}-[0-9]{2}", text) for text in texts):
        return all((int(text[:4]) + 1) % 100 == int(text[5:]) for text in texts)
    if texts and all(re.fullmatch(rf"{MONTH}[a-z]*-[0-9]{{2}}", text) for text in texts):
        ends = [int(text[-2:]) for text in texts]
        return min(ends) == 1 and min(date.today().year % 100, 29) < max(ends) <= 31
    return False
