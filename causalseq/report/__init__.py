"""A fit as one HTML page that needs no network, and as a notebook's output."""

from causalseq.report.pages import notebook_view
from causalseq.report.writing import write_report

__all__ = ["notebook_view", "write_report"]
