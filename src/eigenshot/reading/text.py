"""Text as people's programs save it."""

from pathlib import Path

from charset_normalizer import from_bytes

from eigenshot.compute.shared_files import open_shared
from eigenshot.errors import EigenshotError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel writes the last two


def read_text(path: Path, size: int = -1) -> str:
    try:
        with open_shared(path) as file:
            text = from_bytes(file.read(size), cp_isolation=ENCODINGS, threshold=1).best()
    except OSError as error:
        raise EigenshotError(f"{path} can't be read: {error.strerror}") from error
    if text is None or "\0" in str(text):
        raise EigenshotError(f"{path} is no text in UTF-8, UTF-16 or Windows-1252: save it again as UTF-8")
    return "\n".join(str(text).splitlines()) + "\n"
