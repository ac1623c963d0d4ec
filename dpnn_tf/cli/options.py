"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
Deadline = Annotated[float, Option(min=0.001, help="Seconds that a served model has per scan.")]
CaFile = Annotated[Path | None, Option(help="PEM certificates to trust for grpcs://.")]
CertificateFile = Annotated[Path | None, Option(help="This client's PEM certificate.")]
KeyFile = Annotated[Path | None, Option(help="This client's PEM key.")]
