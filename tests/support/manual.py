"""The README and the docs, for the tests that run what they show."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / ("" if page == "README.md" else "docs") / page).read_text()


def snippets(page, language, heading=None):
    """The page's blocks of code in that language, or only those under that heading."""
    words = text(page)
    if heading is not None:
        words = re.split(r"\n##+ ", words.split(f"## {heading}\n")[1])[0]
    return re.findall(rf"^```{language}\n(.*?)^```", words, re.M | re.S)
