"""Whether what a header or sidecar says of a scan fits attenuation-corrected FDG-PET.

Anonymisers remove these fields and technologists type into them, so only a statement that names
something else counts against a scan. Silence, a placeholder or a mere "F-18" does not.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from data_tools.base.findings import Finding

_FDG = re.compile(r"fdg|gluc|gluk|glyk|glic|efdege|gluscan|steripet|metatrace|葡萄糖")
_FLUORINE_18 = re.compile(r"\b(18 ?f(luorine)?|f(luor|luorine)? ?18)\b|\b18f")
_OTHER_NUCLIDE = re.compile(
    r"\b(11 ?c|c ?11|13 ?n|n ?13|15 ?o|o ?15|68 ?ga|ga ?68|82 ?rb|rb ?82|6[24] ?cu|cu ?6[24]"
    r"|89 ?zr|zr ?89|12[34] ?i|i ?12[34]|99m ?tc|tc ?99m?)\b"
    r"|\b(carbon|nitrogen|oxygen|gallium|rubidium|copper|zirconium|iodine|technetium)\b"
)
_OTHER_TRACER = re.compile(
    r"dopa\b|dopamin|florbeta|flutemetamol|flutafuranol|amyvid|neuraceq|vizamyl|amyloid|pittsburgh"
    r"|taucipir|tauvid|florzolotau|florquinitau|raclopride|fallypride|flumazenil|ioflupane|datscan"
    r"|psma|dotat|dotanoc|fapi|cholin|methionin|tyrosin|thymidin|misonidazol|fluciclovin|estradiol"
    r"|ammonia|acetate|sodium fluoride|hmpao|synvest|flurpiridaz"
    r"|\b(pib|fbb|fmm|tau|fet|fmiso|fmz|naf|h2o|cft|dtbz|dasb|fp ?cit|(fe ?)?pe2i"
    r"|ucb ?[jh]|av ?(45|133|1451)|mk ?6240|pi ?2620|ro ?948|thk ?\d+|pbr ?\d+|pk ?11195"
    r"|dpa ?714|ge ?180|nav ?4694|apn ?1607|(pm ?)?pbb3)\b"
)
# In a description these are as likely to mean filtered back projection, a filter or a transfer.
_OTHER_TRACER_IN_ITS_OWN_FIELD = re.compile(r"\b(fbp|flt|ftp)\b")
_NAMES_NO_TRACER = re.compile(
    r"\b(fluoro?|fl(uo|ou)rine|unknown|unspecified|other|none|not|specified|available|n ?a|anon\w*"
    r"|removed|redacted|de ?identified|solution|injection|i ?v|bolus|tracer|radio\w+|pet|brain"
    r"|dose|\d*(mbq|mci)|\d+|\w)\b"
)
_UNCORRECTED = re.compile(
    r"\b(nac|nasc|(no|non|not|without|ohne) ?(ct ?)?(ac|attn?|atten\w*)|un ?corr\w*|unkorr\w*"
    r"|non ?corr\w*|nac(stat|dyn)\w*)\b"
)
_WHOLE_BODY = re.compile(r"\b(wb|(whole|total|half) ?body|torso|thighs?|(ganz|teil)k\w+)\b")
_OTHER_MODALITIES = {
    "CT": "a CT scan",
    "MR": "an MRI scan",
    "NM": "a SPECT or gamma-camera scan",
    "US": "an ultrasound scan",
}


@dataclass(frozen=True)
class Acquisition:
    """What is stated about how a scan was made."""

    modality: str = ""
    """DICOM's code, such as ``PT``."""
    other_tracer: str = ""
    """The words that name a tracer other than FDG, if there are any."""
    attenuation_corrected: bool | None = None

    def unlike_fdg(self, where: object, source: str) -> Finding | None:
        """Return why this is not corrected FDG-PET, if ``source`` ("its header") says so."""
        remedy = "Give the attenuation-corrected FDG-PET series."
        if self.other_tracer:
            problem = f"Its tracer is {self.other_tracer} and not FDG, according to {source}."
            remedy = "Give an FDG scan, or correct the tracer's name if it is wrong."
        elif kind := _OTHER_MODALITIES.get(self.modality):
            problem = f"It is {kind} and not PET, according to {source}."
        elif self.attenuation_corrected is False:
            problem = f"It has no attenuation correction (NAC), according to {source}."
        else:
            return None
        return Finding(str(where), problem, remedy)


def other_tracer(
    *, names: Iterable[str] = (), free_text: Iterable[str] = (), titles: Iterable[str] = ()
) -> str:
    """Return the first statement that names a tracer other than FDG, or "".

    Parameters
    ----------
    names
        Fields that hold a tracer's proper name, so that an unfamiliar one counts.
    free_text
        Other tracer and nuclide fields. An unfamiliar word counts only beside "18F".
    titles
        Descriptions and labels, in which only well-known tracers count, and only if nothing else
        names FDG.
    """
    names, free_text, titles = list(names), list(free_text), list(titles)
    for text in (*names, *free_text):
        words = _words(text)
        if _OTHER_NUCLIDE.search(words) and "fdg" not in words:
            return text
        if _FDG.search(words):
            continue
        unfamiliar = _NAMES_NO_TRACER.sub("", _FLUORINE_18.sub(" ", words)).strip()
        is_a_name = text in names or _FLUORINE_18.search(words)
        is_familiar = _OTHER_TRACER.search(words) or _OTHER_TRACER_IN_ITS_OWN_FIELD.search(words)
        if is_familiar or (unfamiliar and is_a_name):
            return text
    if any(map(names_fdg, (*names, *free_text, *titles))):
        return ""
    for title in titles:
        if _OTHER_TRACER.search(_FLUORINE_18.sub(" ", _words(title))):
            return title
    return ""


def names_fdg(text: str) -> bool:
    """Return whether this mentions FDG, by abbreviation, chemical name or brand."""
    return bool(_FDG.search(_words(text)))


def says_uncorrected(title: str) -> bool:
    """Return whether a description such as "Brain_NAC" denies attenuation correction."""
    return bool(_UNCORRECTED.search(_words(title)))


def says_whole_body(title: str) -> bool:
    """Return whether a description such as "PET_WB" is that of a body scan."""
    return bool(_WHOLE_BODY.search(_words(title)))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
