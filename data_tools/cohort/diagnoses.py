"""What a label means: one of the classes, another diagnosis, a healthy control, or no diagnosis."""

import json
import re
from collections.abc import Iterable

from data_tools.base.findings import Finding
from data_tools.cohort.listing import Role
from data_tools.cohort.spelling import is_no_value, normalised, words_of
from data_tools.settings import DataSettings

_UNDIAGNOSED = re.compile(
    "(diagnosis |dx )?(still )?("
    "unknown|unkown|unk|uncertain|unclear|unsure|undetermined|indeterminate|inconclusive|"
    "equivocal|undiagnosed|unclassified|unclassifiable|unspecified|undefined|undecided|"
    "unlabell?ed|unconfirmed|unavailable|missing|pending|awaited|awaiting .*|blank|"
    "tb[adc]|to be (determined|confirmed|decided)|under (investigation|review)|"
    "not (yet )?(known|available|applicable|determined|diagnosed|specified|recorded|sure|clear|"
    "stated|given|done|confirmed|classified|assessed|reported|established)|"
    "no (final )?(diagnosis|dx|data|label|information)|don ?t know|n ?[adk]|k a|"
    "unbekannt|unklar|offen|keine angabe|inconnue?|desconocido|onbekend|未知|不明|不详|待定"
    ")( diagnosis| dx| yet)?"
)
_OPEN_DIAGNOSIS = re.compile(
    r"(clinically |parkinsonism )?"
    r"(unknown|uncertain|unclear|undetermined|undiagnosed|unclassified|pending)\b"
)
_MISSING_CODE = re.compile(r"-9+|99+|-(6{2,}|7{2,}|8{2,})")
_NEGATIVE = re.compile(r"-\d+")

# The names and subtypes of each disease. A label is asked about if a class fits the same pattern.
_DISEASES = tuple(
    re.compile(pattern)
    for pattern in (
        r"\b(i?pd|ips|pigd)\b|\bpar\w{1,4}s[oe]n(?!i)|^parkinson(ism|ian)( syndrome)?$|帕金森病",
        r"\b(msa|opca|snd)\b|\bmulti\w* ?syste|shy drager|olivo ?ponto|striato ?nigral|多系统萎缩",
        r"\b(psp|rs|pagf)\b|supra ?nu[ck]lea|richardson|核上性",
        r"\b(msa|psp|aps?)\b|atypical( parkinson|$)|parkinson\w* plus",
        r"\bad\b|alzheimer",
        r"\b(dlb|lbd)\b|lewy",
        r"\b(bv)?ftl?d\b|fronto ?temporal",
        r"\bcb[ds]\b|cortico ?basal",
    )
)
# Diagnoses in their own right, however near their letters are to a class's.
_OTHER_ABBREVIATIONS = re.compile(
    r"ad|als|cbd|cbs|cd|cjd|dlb|et|fd|ftd|hd|hsp|lbd|mci|md|ms|pca|ppa|sca|scd|sd|sma|vad|vd|wd"
)


def is_control(diagnosis: str, settings: DataSettings) -> bool:
    """Tell whether a label is one of ``data.controls``, however it is spelt."""
    return any(words_of(diagnosis) == words_of(name) for name in settings.controls)


def is_undiagnosed(label: str) -> bool:
    """Tell whether a label says that there is no diagnosis, as ``unknown`` and ``-99`` do."""
    if is_placeholder(label) or _MISSING_CODE.fullmatch(normalised(label)):
        return True
    return bool(_OPEN_DIAGNOSIS.match(" ".join(words_of(label))))


def is_placeholder(text: str) -> bool:
    """Tell whether a cell is blank, or says in words that its value is not known."""
    return is_no_value(text) or bool(_UNDIAGNOSED.fullmatch(" ".join(words_of(text))))


def names_a_disease(text: str, settings: DataSettings) -> bool:
    """Tell whether a folder's name reads as a diagnosis, and not as a person or a place."""
    words = " ".join(words_of(text))
    if any(map(str.isdecimal, words)):
        return False
    if _OTHER_ABBREVIATIONS.fullmatch(words) or any(name.search(words) for name in _DISEASES):
        return True
    return any(looks_like(text, name, settings) for name in settings.classes)


def roles_of(labels: Iterable[str], settings: DataSettings) -> dict[str, Role]:
    """Give each of a cohort's labels its role. A blank label is undiagnosed."""
    classes = set(map(normalised, settings.classes))
    others = set(map(normalised, settings.others))
    distinct = set(labels)
    # Among names, a negative number stands for a missing value. Among numbers, -1 may be a class.
    is_coded = any(normalised(label).isdecimal() for label in distinct if not is_undiagnosed(label))
    roles: dict[str, Role] = {}
    for label in distinct:
        name = normalised(label)
        is_missing = is_undiagnosed(label) or (_NEGATIVE.fullmatch(name) and not is_coded)
        if name == "none":  # in generic data it may be a grade, beside mild and severe
            is_missing = settings.modality == "fdg"
        if label and name in classes:
            roles[label] = "class"
        elif label and name in others:
            roles[label] = "other"
        elif is_missing and not is_control(label, settings):
            roles[label] = "undiagnosed"
        else:
            roles[label] = "other" if classes else "class"
    return roles


def check_lookalikes(roles: dict[str, Role], settings: DataSettings, where: str) -> list[Finding]:
    """Ask about each other diagnosis that may be a subtype or misspelling of a class."""
    confirmed = set(map(normalised, settings.others))
    findings = []
    for label, role in sorted(roles.items()):
        if role != "other" or normalised(label) in confirmed:
            continue
        alike = [name for name in settings.classes if looks_like(label, name, settings)]
        alike.sort(key=lambda name: normalised(name) not in normalised(label))
        if alike:
            quoted = json.dumps(label, ensure_ascii=False)
            findings.append(
                Finding(
                    where,
                    f"Is {quoted} a subtype or another spelling of {' or '.join(alike)}? As it "
                    "stands, it would count as none of the classes.",
                    f"If it is, set data.class_map to {{{quoted}: {alike[0]}}}. If it is another "
                    f"disease, set data.others to [{quoted}]. If the diagnosis is open, set "
                    f"data.class_map to {{{quoted}: unknown}}.",
                )
            )
    return findings


def looks_like(label: str, name: str, settings: DataSettings) -> bool:
    """Tell whether a label may be a subtype, a synonym or a misspelling of a name."""
    if is_control(label, settings):
        return is_control(name, settings)
    label_words, name_words = _without_possessive(label), _without_possessive(name)
    label_text, name_text = " ".join(label_words), " ".join(name_words)
    if _name_one_disease(label_text, name_text):
        return True
    if f" {name_text} " in f" {label_text} " or f" {label_text} " in f" {name_text} ":
        return True
    letters = "".join(name_words)
    if len(letters) < 2 or any(map(str.isdigit, letters)):
        return False  # codes such as A, 2 and T1 all lie one slip apart
    if len(letters) > 2 and "".join(word[0] for word in label_words) == letters:
        return True
    spellings = ["".join(label_words)]
    if len(letters) > 2:
        spellings += [word for word in label_words if len(word) > 2]
    return any(
        _has_affix(spelling, letters) or _is_one_slip_from(spelling, letters)
        for spelling in spellings
        if not _OTHER_ABBREVIATIONS.fullmatch(spelling)
    )


def _without_possessive(text: str) -> tuple[str, ...]:
    return words_of(re.sub(r"['\u2019]s\b", "", text))


def _name_one_disease(label: str, name: str) -> bool:
    fitting = [pattern for pattern in _DISEASES if pattern.search(label)]
    # MSA and PSP share the pattern of the atypical syndromes, but each has a nearer one.
    return bool(fitting and fitting[0].search(name))


def _has_affix(spelling: str, name: str) -> bool:
    """Tell whether a few letters were added to the name, as in ``MSAc`` and ``YOPD``."""
    added = len(spelling) - len(name)
    return (added <= 3 and spelling.startswith(name)) or (added <= 2 and spelling.endswith(name))


def _is_one_slip_from(spelling: str, name: str) -> bool:
    """Tell whether one letter was added, left out, replaced or moved."""
    if len(spelling) == len(name):
        replaced = sum(ours != theirs for ours, theirs in zip(spelling, name, strict=True))
        return replaced == 1 or sorted(spelling) == sorted(name)
    shorter, longer = sorted((spelling, name), key=len)
    return any(longer[:at] + longer[at + 1 :] == shorter for at in range(len(longer)))
