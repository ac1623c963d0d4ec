"""The readers' and the model's messages, for someone who has no terminal."""

import re
from collections.abc import Sequence

from data_tools.base.findings import Finding
from data_tools.scan.reading.options import ReadingOptions

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_COMMAND_LINE = re.compile(r"`dpnn |[ `(]--[a-z]")


def in_plain_words(findings: Sequence[Finding]) -> str:
    """Word findings as problems and remedies, without the remedies that need a command line."""
    message = " ".join(f"{finding.problem} {finding.remedy}".strip() for finding in findings)
    return without_commands(message, findings)


def without_commands(message: str, findings: Sequence[Finding]) -> str:
    """Take the sentences that need a command line out of a message made of these findings."""
    for finding in findings:
        for sentence in filter(_COMMAND_LINE.search, _SENTENCE_END.split(finding.remedy)):
            message = message.replace(f" {sentence}", "")
    return message


def statements_made(reading: ReadingOptions) -> list[str]:
    """Record what the user stated, since the answer rests on it."""
    said = []
    if reading.orientation:
        said.append(
            f"Its orientation was stated as {reading.orientation}, and left and right rest on that."
        )
    if reading.frames:
        said.append(f"Frames {reading.frames} were averaged, as stated.")
    return said
