"""Text in CSV output stays text when a spreadsheet opens it."""

import re

# Both are written for Python's and polars' regular expressions alike.
FORMULA_START = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
SIGNED_NUMBER = r"^ *[+-][0-9.,]*(?:[eE][+-]?[0-9]+)?%? *$"
GUARD = "'"


def safe_text(text: str) -> str:
    """`text`, behind an apostrophe if it could start a formula. A signed number cannot, and is left alone."""
    risky = re.match(FORMULA_START, text) and not re.fullmatch(SIGNED_NUMBER, text)
    return GUARD + text if risky else text
