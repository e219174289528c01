"""The words that label a row of totals or statistics. Python and polars both read these patterns."""

import re

_SPACED = (
    "(?:sub|sub-|sub |sous-|grand )?(?:totals?|totale|totaal|totalt|sum)|suma|soma|(?:zwischen|gesamt)?summe"
    "|(?:ins)?gesamt|(?:gesamt)?ergebnis|razem|celkem|итого|всего"
)
_UNSPACED = "合计|总计|小计|汇总|合計|總計|総計|小計|集計|합계|소계|총계"
# These are also common levels, so they never cause a search of a long table.
_VAGUE = "all|overall"
_STATISTICS = (
    "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|median|min|minimum|max|maximum|count|n"
    r"|sd|std|(?:st|std|standard)[. ]*dev(?:iation)?"
)


def _at_either_end(words: str) -> str:
    return rf"(?i)^[ *_]*(?:{words})(?:$|[ *_:,.(-])|[ (-](?:{words})[ *_:)]*$|^(?:{_UNSPACED})|(?:{_UNSPACED})$"


# "Total", "Total North" and "North Total". Whether such a row is a total depends on its figures.
TOTAL = _at_either_end(_SPACED)
ANY_TOTAL = _at_either_end(f"{_SPACED}|{_VAGUE}")
BARE_TOTAL = rf"(?i)^[ *_]*(?:{_SPACED}|{_UNSPACED})[ *_:]*$"
STATISTIC = rf"(?i)^[ *_]*(?:{_STATISTICS})[ *_:.]*$"


def is_total_label(cell: str) -> bool:
    return re.search(TOTAL, cell[:200]) is not None
