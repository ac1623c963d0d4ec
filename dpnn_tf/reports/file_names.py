"""Names for the files that are written about one scan."""

import re

_LONGEST_NAME = 48
"""In characters, of up to four bytes each; a file's name may have 255 bytes."""


def file_stem(title: str) -> str:
    """Make a title into a file name that every system accepts."""
    return re.sub(r"[\W_]+", "-", title)[-_LONGEST_NAME:].strip("-") or "scan"
