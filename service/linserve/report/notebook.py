"""The report as a fragment of HTML for a notebook, whose page it shares with other outputs."""

import re
import secrets

from linserve.model import Model
from linserve.report.page import make_report, render
from linserve.report.style import stylesheet

TAG = re.compile(r"<[^<>]*>")
# What precedes an id in an attribute. Values have their quotes escaped, so a user's text cannot match.
BEFORE_ID = re.compile(r'\s(?:id="|aria-labelledby="|href="#|[\w-]+="url\(#)')
WHOLE_PAGE = re.compile(r"(?::root|\bbody)(?= \{)")


def notebook_html(model: Model) -> str:
    """Every style is nested under the fragment's own id, and every other id starts with it."""
    report, scope = make_report(model), f"linserve-{secrets.token_hex(4)}"
    body = TAG.sub(lambda tag: BEFORE_ID.sub(rf"\g<0>{scope}-", tag[0]), report.body)
    styles = WHOLE_PAGE.sub("&", stylesheet())
    return render("notebook.html", report=report._replace(body=body), scope=scope, stylesheet=styles)
