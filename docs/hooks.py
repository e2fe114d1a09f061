"""Makes the README the site's home page."""

from pathlib import Path
from typing import Any


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri != "index.md":
        return markdown
    return (Path(__file__).parents[1] / "README.md").read_text("utf-8").replace("](docs/", "](")
