"""The report.html of formats 1 and 2, which stored no data to render it from."""

import re

DETAILS_MARKERS = ("<!-- details -->", "<!-- /details -->")
BODY_TAGS = ("<body>", "</body>")
CLASS_ATTRIBUTE = re.compile(r'(?<= class=")[^"]*')  # quotes in users' text are escaped
RENAMED_CSS_CLASSES = {
    "key": "legend-item",
    "quiet": "muted",
    "scrolls": "scrollable",
    "stressed": "emphasized",
    "unbroken": "nowrap",
    "wraps": "wrap",
}


def extract_details(page: str) -> str:
    """Return the HTML of the search details in `page`. In format 1, that is the entire body."""
    start, end = DETAILS_MARKERS if DETAILS_MARKERS[0] in page else BODY_TAGS
    return rename_css_classes(page.partition(start)[2].partition(end)[0])


def rename_css_classes(html: str) -> str:
    """Return `html` with the class names of the current style sheet."""

    def rename_classes(match: re.Match[str]) -> str:
        return " ".join(RENAMED_CSS_CLASSES.get(name, name) for name in match[0].split())

    return CLASS_ATTRIBUTE.sub(rename_classes, html)
