"""What to tell a user about a whole batch of answers."""

from collections.abc import Sequence

from serving.card import UNFAMILIAR, ModelCard

_FEWEST_SCANS = 3


def adaptation_advice(card: ModelCard, messages: Sequence[str]) -> str | None:
    """Name `dpnn adapt` if most of the classified scans, by their messages, were unfamiliar."""
    unfamiliar = sum(message.startswith(UNFAMILIAR) for message in messages)
    is_most = unfamiliar >= _FEWEST_SCANS and 2 * unfamiliar > len(messages)
    if not is_most or card.preprocessing.modality != "fdg":
        return None
    return (
        f"{unfamiliar} of {len(messages)} scans were declined as unlike the training cohort. If "
        "they are from another scanner or hospital, do not trust the other answers either. Fit the "
        "model to about 30 of its scans, with or without diagnoses: "
        "`dpnn adapt MODEL SCANS --out NEW`."
    )
