"""A formula as R and statsmodels write it, translated into options. Nothing in it is evaluated."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from linserve.errors import Invalid, quoted

QUOTED_NAME = re.compile(r"""`([^`]+)`|\bQ\(\s*(?:"([^"]+)"|'([^']+)')\s*\)""")
# While a formula is split, a quoted name is its number between two of these.
MARK = "\0"
CATEGORY = re.compile(r"(?:C|factor|as\.factor)\(([^(),]+)\)")
POWER = re.compile(r"I\((.+?)(?:\^|\*\*)\s*(\d+)\s*\)")
NUMPY_LOG = re.compile(r"\b(?:np|numpy)\.(?=log\()")
OFFSET = re.compile(r"offset\(\s*log\(([^()]+)\)\s*\)")
# A column, or one call of a function on a column. A bare power is not one, because R reads x^2 as x.
FACTOR = re.compile(r"\w+\([^()+\-*/|,^]+\)|[^()+\-*/|,^]+")


def formula_options(formula: str) -> dict[str, Any]:
    """The options that say the same.

    >>> formula_options("np.log(price) ~ I(area**2) + C(zone) - 1")
    {'target': 'log(price)', 'features': ['area^2', 'zone'], 'categorical': ['zone'], 'intercept': 0}
    """
    names: list[str] = []

    def hidden(match: re.Match[str]) -> str:
        names.append(match[1] or match[2] or match[3])
        return f"{MARK}{len(names) - 1}{MARK}"

    def restored(text: str) -> str:
        return re.sub(rf"{MARK}(\d+){MARK}", lambda match: names[int(match[1])], text).strip()

    def refusal(part: str, advice: str) -> Invalid:
        return Invalid(f"The formula cannot have {quoted(restored(part))}. {advice}", "bad_formula")

    sides = NUMPY_LOG.sub("", QUOTED_NAME.sub(hidden, formula)).split("~")
    if MARK in formula or len(sides) != 2 or not all(map(str.strip, sides)):
        raise Invalid(f"A formula is written as 'price ~ area + rooms', not {quoted(formula)}.", "bad_formula")
    lists: dict[str, list[str]] = defaultdict(list)
    single: dict[str, Any] = {}
    for sign, term in _split(sides[1], "+-"):
        if term in ("0", "1"):
            single["intercept"] = "fit" if (term == "1") != (sign == "-") else 0
        elif sign == "-":
            if not re.fullmatch(r"[^()*:^]+", term) or "." not in lists["features"]:
                raise refusal(f"- {term}", "Only a column can be taken away, from a dot, as in 'y ~ . - id'.")
            lists["exclude"].append(restored(term))
        elif (offset := OFFSET.fullmatch(term)) and "exposure" not in single:
            single["exposure"] = restored(offset[1])
        else:
            feature = ""
            for operator, factor in _split(term, "*:"):
                exponent = ""
                if category := CATEGORY.fullmatch(factor):
                    factor = category[1]
                    lists["categorical"].append(restored(factor))
                elif power := POWER.fullmatch(factor):
                    factor, exponent = power[1].strip(), f"^{power[2]}"
                if not FACTOR.fullmatch(factor.strip()):
                    advice = "Write each term out, as x, C(x), log(x), I(x**2), a:b or a*b, and an odd name as `a-b`."
                    raise refusal(term, advice)
                feature += operator + restored(factor) + exponent
            lists["features"].append(feature)
    if not lists["features"]:
        raise Invalid("The formula needs at least one input after the ~.", "bad_formula")
    return {"target": restored(sides[0]), **lists, **single}


def _split(text: str, operators: str) -> Iterator[tuple[str, str]]:
    """Each piece with the operator before it. An operator in parentheses does not count."""
    depth, start, operator = 0, 0, ""
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character in operators and not depth:
            if operator or character != "-" or text[:index].strip():
                yield operator, text[start:index].strip()
            start, operator = index + 1, character
    yield operator, text[start:].strip()
