"""Where a served model is and how to reach it. Checked before gRPC or TensorFlow is loaded."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from data_tools.base.findings import refusal

MAX_MESSAGE_BYTES = 64 * 2**20
"""Some 30 scans at 2 mm. gRPC's own limit, 4 MiB, holds two."""

_ADDRESS = re.compile(
    r"(?P<scheme>grpcs?)://(?P<host>[\w.-]+|\[[0-9a-f:.]+\]):(?P<port>[0-9]{1,5})"
    r"/(?P<name>[^/]+)(?:/(?P<version>[0-9]{1,18}))?/?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ConnectionOptions:
    """How to reach a served model.

    Parameters
    ----------
    deadline_s : float
        The seconds allowed for each request.
    ca_file : Path, optional
        PEM certificates to trust in place of the public authorities.
    certificate_file, key_file : Path, optional
        The client's PEM certificate and key, for a server that asks for them.
    """

    deadline_s: float = 60.0
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None


@dataclass(frozen=True)
class Address:
    """The parts of ``grpc[s]://HOST:PORT/NAME[/VERSION]``."""

    target: str
    """``HOST:PORT``."""
    name: str
    version: int | None
    tls: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        """Split an address into its parts, or raise `RefusalError`."""
        match = _ADDRESS.fullmatch(url)
        if not match or not 0 < int(match["port"]) < 2**16:
            raise refusal(
                url,
                "This is not a served model's address.",
                "Write grpc://HOST:PORT/NAME, as in grpc://127.0.0.1:8500/dpnn; grpcs:// is TLS.",
            )
        return cls(
            target=f"{match['host']}:{match['port']}",
            name=match["name"],
            version=int(match["version"]) if match["version"] else None,
            tls=match["scheme"].lower() == "grpcs",
        )


def is_address(model: str | Path) -> bool:
    """Tell whether ``model`` is meant as an address, well-formed or not."""
    return bool(re.match(r"[a-z]{2,}:/", str(model), re.IGNORECASE))
