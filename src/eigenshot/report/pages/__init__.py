"""What each kind of result has to say, one module a kind."""

from importlib import import_module

from eigenshot.report.page import Page
from eigenshot.result import Result


def page_of(result: Result) -> Page:
    """The result's page, from the module here that is named after its class."""
    page: Page = import_module(f"{__name__}.{type(result).__name__.lower()}").page(result)
    return page
