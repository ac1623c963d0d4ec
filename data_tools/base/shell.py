"""Commands that are printed for the user to paste into a shell."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = re.compile(r"[\w./\\:=+-]+")
_ACTIVE_IN_DOUBLE_QUOTES = re.compile(r'["$`%\u201c-\u201e]')
_SINGLE_QUOTE = re.compile(r"['\u2018-\u201b]")


def command_line(arguments: Iterable[object]) -> str:
    """Join ``arguments`` so that this system's shell reads each as one literal word."""
    words = [str(argument) for argument in arguments]
    if sys.platform == "win32":
        return " ".join(map(_quote_for_windows, words))
    return shlex.join(words)


def _quote_for_windows(word: str) -> str:
    """Quote for both cmd and PowerShell, or for PowerShell alone where no form suits both."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if not _ACTIVE_IN_DOUBLE_QUOTES.search(word):
        return f'"{word}"'
    doubled = _SINGLE_QUOTE.sub(r"\g<0>\g<0>", word)
    return f"'{doubled}'"
