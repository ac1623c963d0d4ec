"""Numbers and cautions, worded alike on the terminal and on the pages."""

SIMULATED = "The data is simulated: these figures say nothing about patients."

SCORE_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_auc": "Macro AUC",
}


def percent(fraction: float | None, interval: tuple[float, float] | None = None) -> str:
    """Write a fraction and any interval as ``87.5 (80.1-92.4)``, and None as ``undefined``."""
    if fraction is None:
        return "undefined"
    text = f"{100 * fraction:.1f}"
    if interval:
        text += f" ({100 * interval[0]:.1f}-{100 * interval[1]:.1f})"
    return text


def points(difference: float, interval: tuple[float, float] | None) -> str:
    """Write a difference of fractions as ``+2.1 (-0.4 to +4.6)``."""
    text = f"{100 * difference:+.1f}"
    if interval:
        text += f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"
    return text


def counted(count: int, noun: str) -> str:
    """Write a count and its noun, as ``1 scan`` or ``1,077 scans``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
