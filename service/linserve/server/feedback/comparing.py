"""What a call to /compare holds, and its work in a side process."""

from typing import Annotated

from linserve.errors import Invalid
from linserve.model.comparison import Comparison
from linserve.options import parse_fields
from linserve.options.comparing import CompareOptions
from linserve.options.declaration import about
from linserve.server.jobs.submission import Submission, take_table
from linserve.server.tokens import Caller
from linserve.store import Store


class CompareQuery(CompareOptions, frozen=True, kw_only=True):
    a: Annotated[str | None, about("A version, such as houses or houses@3.", default="required")] = None
    b: Annotated[str | None, about("The version to compare with it.", default="required")] = None


def compare_submitted(location: str, submission: Submission, caller: Caller) -> Comparison:
    from linserve.feedback.comparing import compare_versions

    given = submission.given(may_be_empty=True)
    data = take_table(given, is_optional=True)
    query = parse_fields(CompareQuery, given)
    if query.a is None or query.b is None:
        raise Invalid('Name two versions, as in {"a": "houses", "b": "houses@4"}.', "missing_option")
    caller.check_model(query.a)
    caller.check_model(query.b)
    return compare_versions(Store(location), query.a, query.b, data, query)
