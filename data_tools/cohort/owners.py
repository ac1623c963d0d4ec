"""Paths that bear another row's ID, as they do when a column has slipped or was sorted alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from data_tools.cohort.listing import Row
from data_tools.cohort.spelling import subject_key, tokens_of

Tokens = tuple[str, ...]

_SPM_PREFIX = re.compile(r"[swrmb]*w[swrmb]*|[srm]")
_WORD_FOR_PERSON = r"(?<![a-z])(sub|subj|subject|pat|patient|participant|id)[\W_]?"
_MOST_NAMESAKES = 2
"""A word in the paths of more subjects than this is a site or a visit, even if it is also an ID."""


def _tokens(text: str) -> Tokens:
    """Split text into letters and numbers, so that ``PD_01`` and ``pd1`` are the same."""
    return tokens_of(subject_key(text))


class _Ids:
    """The sheet's IDs, found in a name despite other separators, zeros or SPM's prefixes."""

    def __init__(self, subjects: Iterable[str]) -> None:
        self.subjects = {_tokens(subject): subject for subject in sorted(subjects)}
        self._lengths = sorted(set(map(len, self.subjects)) - {0}, reverse=True)

    def in_name(self, name: str) -> set[Tokens]:
        """Return the IDs in a file's or folder's name, but none that is part of a longer one."""
        tokens, found, covered_to = _tokens(name), set(), 0
        for start in range(len(tokens)):
            match = self._longest_at(tokens[start:])
            if match and start + len(match) > covered_to:
                found.add(match)
                covered_to = start + len(match)
        return found

    def _longest_at(self, tokens: Tokens) -> Tokens | None:
        prefix = _SPM_PREFIX.match(tokens[0])
        for cut in range(prefix.end() + 1 if prefix else 1):
            for length in self._lengths:
                run = (tokens[0][cut:], *tokens[1:length])
                if run in self.subjects and (cut == 0 or len(run) > 1):
                    return run
        return None


@dataclass(frozen=True)
class _Path:
    """A row's path, with the IDs in the file's name and then in its folders' from the nearest."""

    row: Row
    own: Tokens
    ids_by_name: dict[str, set[Tokens]]

    @property
    def ids(self) -> set[Tokens]:
        return set().union(*self.ids_by_name.values())

    def strangers(self) -> Iterator[tuple[str, Tokens]]:
        """Yield the other IDs that stand nearer to the scan than the row's own, with the name."""
        for name, ids in self.ids_by_name.items():
            if self.own in ids:
                return
            yield from ((name, stranger) for stranger in sorted(ids))


def check_owners(rows: list[Row]) -> None:
    """Refuse each row whose path bears the ID of another row in place of its own."""
    rows = [row for row in rows if row.subject and row.path]
    ids = _Ids({row.subject for row in rows})
    paths = [_path_of(row, ids) for row in rows]
    matching = sum(path.own in path.ids for path in paths)
    if matching < 2 and 2 * sum(bool(path.ids) for path in paths) < len(paths):
        return  # the files are not named after the IDs, and a match is chance
    bearers = defaultdict(set)
    for path in paths:
        for found in path.ids:
            bearers[found].add(path.own)
    numbers_are_ids = not _restart_in_each_class(bearers) and not _have_their_own_count(paths)
    mostly_match = matching >= 5 or 2 * matching >= len(paths)

    for path in paths:
        for name, stranger in path.strangers():
            if len(bearers[stranger]) > _MOST_NAMESAKES:
                continue
            # A short number stands in many names by chance, so it needs more against it.
            is_suspect = numbers_are_ids and path.own not in path.ids
            is_meant = mostly_match or _gives_as_id(name, stranger[0])
            if _is_distinctive(stranger) or (is_suspect and is_meant):
                _refuse(path.row, ids.subjects[stranger])
                break


def _path_of(row: Row, ids: _Ids) -> _Path:
    names = reversed(PurePosixPath(row.path.replace("\\", "/")).parts)
    return _Path(row, _tokens(row.subject), {name: ids.in_name(name) for name in names})


def _refuse(row: Row, stranger: str) -> None:
    row.refuse(
        f"The path of {row.subject}, {row.path}, bears the ID of another row: {stranger}.",
        "Check whether the paths have slipped or were swapped. If the files are numbered "
        "otherwise, add `--set data.trust_paths=true`.",
    )


def _is_distinctive(tokens: Tokens) -> bool:
    """Tell whether an ID is unlikely to stand in a name by chance, as a short number may."""
    text = "".join(tokens)
    if text.isdecimal():
        return len(text) > 3 and not re.fullmatch(r"(19|20)\d\d", text)
    return len(tokens) > 1 or len(text) > 2


def _gives_as_id(name: str, number: str) -> bool:
    """Tell whether a name gives a number as a person's, as ``12.nii`` and ``sub-12`` do."""
    pattern = rf"^{number}(\.[a-z]|$)|{_WORD_FOR_PERSON}{number}(?![^\W_])"
    return bool(re.search(pattern, subject_key(name)))


def _restart_in_each_class(bearers: dict[Tokens, set[Tokens]]) -> bool:
    """Tell whether many numbers serve several subjects, as in PD/1 and MSA/1."""
    shared = sum(len(subjects) > 1 for subjects in bearers.values())
    return shared >= 3 and 4 * shared > len(bearers)


def _have_their_own_count(paths: list[_Path]) -> bool:
    """Tell whether the files are counted through, or in the IDs' order, with other numbers."""
    by_id = sorted(paths, key=lambda path: (len("".join(path.own)), path.own))
    numbers = [int(last) for path in by_id for last in re.findall(r"\d{1,9}", path.row.path)[-1:]]
    if len(set(numbers)) < len(paths):
        return False
    if {(str(number),) for number in numbers} == {path.own for path in paths}:
        return False  # the same numbers in another order
    return max(numbers) - min(numbers) == len(numbers) - 1 or numbers == sorted(numbers)
