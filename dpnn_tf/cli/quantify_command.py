"""``dpnn quantify``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from dpnn_tf.cli import options
from dpnn_tf.cli.screen import Screen, tell

_CAUTION = (
    "The limit is strict, so a scan within it may still be diseased: look at its z-map. "
    "Controls from another scanner make healthy scans look abnormal."
)


class Reference(StrEnum):
    GLOBAL = "global"
    PONS = "pons"
    CEREBELLUM = "cerebellum"


def quantify(
    scans: Annotated[
        list[str], Argument(metavar="SCAN...", help="Files, folders of scans, or sheets.")
    ],
    out: options.Out,
    controls: Annotated[
        Path | None,
        Option(
            metavar="SOURCE",
            help="A sheet or folder of healthy people, or an earlier DIR/prepared-controls.",
        ),
    ] = None,
    reference: Annotated[Reference, Option(help="What uptake is divided by.")] = Reference.GLOBAL,
    age: Annotated[
        float | None, Option(metavar="YEARS", help="For one scan; a sheet gives several ages.")
    ] = None,
    pages: Annotated[bool, Option(help="With controls, write a page per scan.")] = True,
    orientation: options.Orientation = None,
    frames: options.Frames = None,
    overrides: options.Overrides = None,
) -> None:
    """Measure regional uptake, and compare it with healthy controls. No model is needed."""
    from dpnn_tf import quantification

    reading = options.reading_options(orientation, frames)
    result = quantification.quantify(
        scans,
        out,
        controls=controls,
        reference=reference.value,
        age=age,
        pages=pages,
        reading=reading,
        overrides=overrides or (),
        progress=Screen(),
    )
    accepted = result.scans[result.scans["status"] == "ok"]
    refused = result.scans[result.scans["status"] == "refused"]
    for scan in accepted.itertuples():
        if controls:
            print(f"{scan.path}: {_in_words(scan.low, scan.asymmetric, scan.high)}")
        if scan.message:
            tell(f"Advice: {scan.path}: {scan.message}")
    for scan in refused.itertuples():
        tell(f"Refused: {scan.path}: {scan.message}")
    table = out / quantification.REGIONS_FILE
    tell(f"Quantified {len(accepted)} of {len(result.scans)} scans: {table}")
    written = [out / page for page in accepted["page"] if page]
    if written:
        tell(f"Page: {written[0]}" if len(written) == 1 else f"Pages: {out}")
    if controls:
        tell(_CAUTION)
    else:
        tell("There are no z-scores or pages, since no --controls were given.")
    tell("For research use only; not a medical device.")
    raise Exit(1 if len(refused) or result.refused_controls else 0)


def _in_words(low: str, asymmetric: str, high: str) -> str:
    kinds = {"Low": low, "Lower than the other side": asymmetric, "High": high}
    parts = [f"{kind}: {places}." for kind, places in kinds.items() if places]
    return " ".join(parts) or "No region is outside the normal range."
