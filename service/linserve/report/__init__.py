"""A model as one self-contained web page. Only `make_report` imports matplotlib, and only rendering imports Jinja."""

from linserve.report.page import Report, make_report, open_model, summary_of
from linserve.report.style import content_policy, stylesheet

__all__ = ["Report", "content_policy", "make_report", "open_model", "stylesheet", "summary_of"]
