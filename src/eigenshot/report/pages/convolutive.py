"""The report on the sources of a convolutive mixture."""

from eigenshot.report.page import Finding, Page, counted
from eigenshot.report.pages.recording import described, section
from eigenshot.separation.convolutive.iva import ConvolutiveSeparation


def page(result: ConvolutiveSeparation) -> Page:
    table = described(result.sources)
    text = f"{counted(len(table), 'source')}, as heard at channel {result.reference}."
    finding = Finding(text + " The search did not converge." * (not result.converged), "sources")
    return Page(
        "Sources", [finding], [section(result.sources, table, None)], table, {"converged": result.converged}
    )
