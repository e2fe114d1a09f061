"""What each kind of result has to say, one module a kind."""

from importlib import import_module

from eigenshot.report.page import Page
from eigenshot.result import KINDS, Result


def page_of(result: Result) -> Page:
    """Make the page of any result."""
    page: Page = import_module(f"{__name__}.{KINDS[type(result).__name__].page}").page(result)
    return page
