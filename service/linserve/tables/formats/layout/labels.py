"""The words that label a row of totals or statistics. polars reads `ANY_LABEL`, and Python the other patterns too."""

import re

_SPACED = (
    "(?:sub|sub-|sub |sous-|grand )?(?:totals?|totale|totaal|totalt|sum)|suma|soma|(?:zwischen|gesamt)?summe"
    "|(?:ins)?gesamt|(?:gesamt)?ergebnis|razem|celkem|итого|всего"
)
_UNSPACED = "合计|总计|小计|汇总|合計|總計|総計|小計|集計|합계|소계|총계"
# These are also common levels, so they never cause a search of a long table.
_VAGUE = "all|overall"
_AVERAGES = "averages?|avg|means?|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|среднее"
_UNSPACED_AVERAGES = "平均值?|평균"
_OTHER_STATISTICS = r"median|min|minimum|max|maximum|count|sd|std|(?:st|std|standard)[. ]*dev(?:iation)?"


def _at_either_end(words: str, unspaced: str = _UNSPACED) -> str:
    return rf"(?i)^[ *_]*(?:{words})(?:$|[ *_:,.(-])|[ (-](?:{words})[ *_:)]*$|^(?:{unspaced})|(?:{unspaced})$"


# "Total", "Total North" and "North Total". Whether such a row is a total depends on its figures.
TOTAL = _at_either_end(_SPACED)
ANY_TOTAL = _at_either_end(f"{_SPACED}|{_VAGUE}")
BARE_TOTAL = rf"(?i)^[ *_]*(?:{_SPACED}|{_UNSPACED})[ *_:]*$"
STATISTIC = rf"(?i)^[ *_]*(?:{_AVERAGES}|{_OTHER_STATISTICS}|n)[ *_:.]*$"
# "North Average", and with it "North Max".
AVERAGE = _at_either_end(_AVERAGES, _UNSPACED_AVERAGES)
GROUP_STATISTIC = _at_either_end(f"{_AVERAGES}|{_OTHER_STATISTICS}", _UNSPACED_AVERAGES)
ANY_LABEL = "|".join(f"(?:{each})" for each in (ANY_TOTAL, STATISTIC, GROUP_STATISTIC))


def is_total_label(cell: str) -> bool:
    return re.search(TOTAL, cell[:200]) is not None
