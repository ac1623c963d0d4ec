"""What a check found. Checks return findings; the caller decides whether to stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """One problem: the file, row or key it concerns, its cause, and what to do about it."""

    where: str
    problem: str
    remedy: str
    severity: Literal["error", "advice"] = "error"

    def __str__(self) -> str:
        return f"{self.where}: {self.problem} {self.remedy}".rstrip()


class RefusalError(Exception):
    """Input that cannot be used. The command line shows its findings and no traceback."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


def refusal(where: object, problem: str, remedy: str) -> RefusalError:
    """Make the error for one finding: ``raise refusal(path, "It is empty.", "Export it.")``."""
    return RefusalError(Finding(str(where), problem, remedy))


def stop_on_errors(findings: Iterable[Finding]) -> None:
    """Raise with all the findings, advice included, if any of them is an error."""
    findings = tuple(findings)
    if any(finding.severity == "error" for finding in findings):
        raise RefusalError(*findings)
