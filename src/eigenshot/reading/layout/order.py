"""The order in which files were taken, as far as their names tell."""

import re
from collections.abc import Sequence

NUMBER = r"(?:(?<=[=_])-)?(?:(?<![\d.])\d+\.\d+(?!\.?\d)|\d{1,15})"  # a date such as 1.2.2024 is three
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = r"(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
DAY, YEAR, GAP = r"([0-3]?\d)", r"((?:19|20)\d\d)", r"[-_. ,]{0,2}"
# Each with the places of the year, the month and the day among its groups.
NAMED_DATES = [
    (re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE), places)
    for pattern, places in {
        YEAR + GAP + MONTH + GAP + DAY: (1, 2, 3),
        DAY + GAP + MONTH + GAP + YEAR: (3, 2, 1),
        rf"(?<![a-z]){MONTH}{GAP}{DAY}[-_. ,]+{YEAR}": (3, 1, 2),
        rf"{DAY}-?{MONTH}-?(\d\d)": (3, 2, 1),
    }.items()
]
NUMERIC_DATE = re.compile(rf"(?<![\d.]){DAY}([-_.]){DAY}\2{YEAR}(?!\d)")
CLOCK = re.compile(r"(?<!\d)([01]?\d)((?:[-_.;:]\d\d){1,2})[ _-]?([ap])m(?![a-z])", re.IGNORECASE)


def natural(text: str) -> list[str | float]:
    """A sort key that puts im_2 before im_10, V0.25 before V0.5, and det=-2 before det=-1."""
    return [float(part) if i % 2 else part for i, part in enumerate(re.split(f"({NUMBER})", text.casefold()))]


def chronological(names: Sequence[str]) -> list[str]:
    """Write the dates in these names with the year first, and the times with 24 hours."""
    text = "\n".join(names)
    for pattern, places in NAMED_DATES:
        text = pattern.sub(lambda date: _dated(*date.group(*places)), text)  # noqa: B023
    dates = {(int(first), int(second), int(year)) for first, _, second, year in NUMERIC_DATE.findall(text)}

    def span(month: int) -> tuple[bool, int]:
        days = [372 * date[2] + 31 * date[month] + date[1 - month] for date in dates]
        return any(date[month] > 12 for date in dates), max(days, default=0) - min(days, default=0)

    # Where both orders are possible, a run lasts days rather than months.
    month = min((1, 0), key=span)
    text = NUMERIC_DATE.sub(lambda date: _dated(date[4], date[1 + 2 * month], date[3 - 2 * month]), text)
    text = CLOCK.sub(
        lambda time: f"{int(time[1]) % 12 + 12 * (time[3] in 'pP')}{time[2].replace('.', '-')}", text
    )
    return text.split("\n") if text.count("\n") == len(names) - 1 else list(names)


def _dated(year: str, month: str, day: str) -> str:
    number = int(month) if month.isdecimal() else MONTHS.index(month[:3].lower()) + 1
    return f"{year}-{number}-{int(day)}"
