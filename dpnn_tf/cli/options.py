"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from data_tools.settings import ReadingOptions

Data = Annotated[Path, Argument(metavar="DATA", help="A folder that `dpnn prepare` wrote.")]
Source = Annotated[
    Path, Argument(metavar="SOURCE", help="A sheet (CSV, TSV, xlsx), or a folder of scans.")
]
ModelName = Annotated[
    str, Argument(metavar="MODEL", help="A run folder, a model folder or grpc://HOST:PORT/NAME.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
ConfigName = Annotated[
    str | None, Option("--config", metavar="NAME_OR_FILE", help="A built-in recipe or a YAML file.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="SECTION.KEY=VALUE", help="Change a config key; may be repeated."),
]
Orientation = Annotated[
    str | None, Option(help="Such as LAS, for a SCAN whose header does not settle it.")
]
Frames = Annotated[str | None, Option(help="Such as 3-6: the frames of a dynamic SCAN to average.")]
Deadline = Annotated[float, Option(min=0.001, help="Seconds that a served model has per scan.")]
CaFile = Annotated[Path | None, Option(help="PEM certificates to trust for grpcs://.")]
CertificateFile = Annotated[Path | None, Option(help="This client's PEM certificate.")]
KeyFile = Annotated[Path | None, Option(help="This client's PEM key.")]


def reading_options(orientation: str | None, frames: str | None) -> "ReadingOptions":
    """Check ``--orientation`` and ``--frames``. A mistake is a wrong command line."""
    from pydantic import ValidationError

    from data_tools.settings import ReadingOptions

    try:
        return ReadingOptions(orientation=orientation, frames=frames)
    except ValidationError as error:
        mistake = error.errors()[0]
        raise BadParameter(mistake["msg"], param_hint=f"--{mistake['loc'][0]}") from None
