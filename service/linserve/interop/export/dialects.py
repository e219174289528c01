"""What sqlglot cannot translate between databases. To add a dialect, give it a row and list its name.

In a template, {0} is a column of any type.
"""

import sys
from typing import Literal, NamedTuple

DialectName = Literal[
    "duckdb", "sqlite", "postgres", "bigquery", "databricks", "mysql", "redshift", "snowflake", "spark", "trino"
]

ISO_DATE = "^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}"
ISO_WITH_ZONE = ISO_DATE + ".+:.*[-+Z]"
# PostgreSQL has no cast that gives NULL, so it may be given only the texts that match these.
# The bounds on a number's digits and exponent keep it within a double's range.
VALID_NUMBER = "^ *[-+]?([0-9]{{1,100}}([.][0-9]{{0,100}})?|[.][0-9]{{1,100}})([eE][-+]?[01]?[0-9]{{1,2}})? *$"
DAY_OF_ANY_YEAR = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
LEAP_YEAR = "[0-9]{{2}}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
TIME = "([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{{1,9}})?)?"
ZONE = "Z|UTC|[-+](0[0-9]|1[0-5])(:?[0-5][0-9]|(:[0-5][0-9]){{2}})?"
VALID_DATE = f"^(?!0000)([0-9]{{{{4}}}}-({DAY_OF_ANY_YEAR})|({LEAP_YEAR})-02-29)([ T]{TIME} ?({ZONE})?)? *$"


class Dialect(NamedTuple):
    """The SQL templates and traits of one database.

    `seconds` reads a date as seconds since 1970 in UTC, and `number` a number; each gives NULL for what is not one.

    A plain cast may stop the query instead. `steps` says how intermediate values stay out of the result: they are
    dropped from `*` by name, or computed in a lateral join or a scalar subquery. `fence` keeps the planner from copying
    a step's expressions into each of their uses.
    """

    seconds: str
    steps: Literal["exclude", "lateral", "scalar"] = "exclude"
    number: str = "CAST({0} AS {double})"
    is_nan: str | None = "{0} = CAST('NaN' AS {double})"
    is_text: str | None = None
    text: str = "CAST({0} AS {text})"
    without_zeros: str = "REGEXP_REPLACE({0}, '[.]?0*$', '')"
    greatest: str = "GREATEST"
    fence: str | None = None
    # What follows 0.1 so that it is not read as a decimal of limited scale.
    exponent: str = "e0"
    # Whether a product that rounds to 0 stops the query.
    refuses_underflow: bool = False
    # The most intermediate values that one SELECT may hold.
    most_columns: int = 1600
    is_tested: bool = False


TRIMMED_ZEROS = "RTRIM(RTRIM({0}, '0'), '.')"
POSTGRES_TEXT = "PG_TYPEOF({0}) IN ('text'::REGTYPE, 'varchar'::REGTYPE, 'char'::REGTYPE)"
SPARK = Dialect("UNIX_MICROS(TRY_CAST({0} AS TIMESTAMP)) / 1e6", number="TRY_CAST({0} AS DOUBLE)")

DIALECTS: dict[DialectName, Dialect] = {
    "duckdb": Dialect(
        # A cast between times with and without a zone would use the session's zone.
        f"CASE WHEN REGEXP_MATCHES(CAST({{0}} AS TEXT), '{ISO_WITH_ZONE}') THEN EPOCH(TRY_CAST({{0}} AS TIMESTAMPTZ))\n"
        f"WHEN REGEXP_MATCHES(CAST({{0}} AS TEXT), '{ISO_DATE}') THEN EPOCH(TRY_CAST({{0}} AS TIMESTAMP)) END",
        number="TRY_CAST({0} AS DOUBLE)",
        is_nan="ISNAN({0})",
        is_text="TYPEOF({0}) = 'VARCHAR'",
        without_zeros=TRIMMED_ZEROS,
        most_columns=sys.maxsize,
        is_tested=True,
    ),
    "sqlite": Dialect(
        # JULIANDAY takes 31 February and any number, and keeps only milliseconds.
        "CASE WHEN DATE(SUBSTR({0}, 1, 10), '+0 days') = SUBSTR({0}, 1, 10)\n"
        "THEN ROUND((JULIANDAY({0}) - 2440587.5) * 86400 - IIF(SUBSTR({0}, 20, 1) = '.', SUBSTR({0}, 20), 0))\n"
        "+ IIF(SUBSTR({0}, 20, 1) = '.', SUBSTR({0}, 20), 0) END",
        "scalar",
        # A cast alone makes 0 of any text.
        number="CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) END",
        is_nan=None,
        is_text="TYPEOF({0}) = 'text'",
        without_zeros=TRIMMED_ZEROS,
        greatest="MAX",
        fence="LIMIT 1 OFFSET 0",
        exponent="",
        is_tested=True,
    ),
    "postgres": Dialect(
        f"CAST(CASE WHEN {POSTGRES_TEXT} AND CAST({{0}} AS TEXT) !~ '{VALID_DATE}' THEN NULL\n"
        f"WHEN CAST({{0}} AS TEXT) ~ '{ISO_WITH_ZONE}' THEN EXTRACT(EPOCH FROM CAST({{0}} AS TIMESTAMPTZ))\n"
        f"WHEN CAST({{0}} AS TEXT) ~ '{ISO_DATE}' THEN EXTRACT(EPOCH FROM CAST({{0}} AS TIMESTAMP))\n"
        "END AS DOUBLE PRECISION)",
        "lateral",
        number=f"CASE WHEN {POSTGRES_TEXT} AND CAST({{0}} AS TEXT) !~ '{VALID_NUMBER}' THEN NULL\n"
        "ELSE CAST({0} AS DOUBLE PRECISION) END",
        is_nan="{0} = 'NaN'",
        is_text=POSTGRES_TEXT,
        without_zeros=TRIMMED_ZEROS,
        fence="OFFSET 0",
        exponent="",
        refuses_underflow=True,
        is_tested=True,
    ),
    "bigquery": Dialect(
        "UNIX_MICROS(SAFE_CAST({0} AS TIMESTAMP)) / 1e6", number="SAFE_CAST({0} AS FLOAT64)", is_nan="IS_NAN({0})"
    ),
    "databricks": SPARK,
    "mysql": Dialect(
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 1e6",
        "lateral",
        number="CASE WHEN {0} REGEXP '^[-+]?[0-9]*[.]?[0-9]+(e[-+]?[0-9]+)?$' THEN CAST({0} AS DOUBLE) END",
        is_nan=None,
        # The default collation ignores case and accents.
        text="CAST({0} AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_0900_bin",
        fence="LIMIT 1",
    ),
    "redshift": Dialect(
        "DATEDIFF(MICROSECOND, TIMESTAMP '1970-01-01', CAST({0} AS TIMESTAMP)) / CAST(1e6 AS DOUBLE PRECISION)",
        refuses_underflow=True,
    ),
    "snowflake": Dialect("CAST(DATE_PART(EPOCH_MICROSECOND, {0}) AS DOUBLE) / 1e6"),
    "spark": SPARK,
    "trino": Dialect("TO_UNIXTIME({0})", "lateral", number="TRY_CAST({0} AS DOUBLE)", is_nan="IS_NAN({0})"),
}
