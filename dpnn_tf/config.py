"""Typed recipes, read from YAML and ``--set``. An unknown key is an error that suggests one."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from data_tools.base.findings import Finding, RefusalError, refusal
from data_tools.base.schema import Section
from data_tools.settings import DataSettings

CONFIG_FILE = "config.yaml"
_RECIPES_FOLDER = Path(str(resources.files("dpnn_tf.configs")))
RECIPES = tuple(sorted(file.stem for file in _RECIPES_FOLDER.glob("*.yaml")))

Overrides = Sequence[str] | Mapping[str, Any]
"""``["study.seed=3"]`` as on the command line, or ``{"study.seed": 3}``."""


class NetworkSettings(Section):
    """What an absent key means, here and in the next sections. Our recipes are in ``configs/``.

    These values never change, since a stored run's config.yaml lacks the keys that came later.
    """

    kind: str = "paper"
    """A network in the table of methods."""
    longest_side: int = Field(48, ge=8)
    """``deviation`` and ``resnet3d`` first average the scan down to at most this many voxels."""
    width: PositiveInt = 24
    """Filters in the first layer of ``deviation`` and ``resnet3d``."""
    maps: PositiveInt = 12
    """This and the rest are for ``deviation``. The linear baselines realign and damp as it does."""
    map_side: int | None = Field(None, ge=8)
    """The maps' longest side. With null they keep the scan's size, and the classifier halves it."""
    start_at_factors: bool = False
    """Start pretraining from weights that copy the targets' factors, and not from random ones."""
    realign: bool = True
    realign_step: PositiveInt = 1
    """Displacements are estimated at one voxel in this many along each axis, and interpolated."""
    asymmetry: float = Field(0.5, ge=0, le=1)
    emphasis: NonNegativeFloat = 0.5
    whitening: bool = True
    whitened_patterns: PositiveInt = 5
    """How many leading patterns of variation are scaled down to about the size of the next."""
    linear_probe: bool = False
    """Solve for the classifier on the pretrained projections: to calibrate, and as a start."""


class Schedule(Section):
    batch_size: PositiveInt = 10
    max_epochs: PositiveInt
    patience: PositiveInt | None
    """Epochs without a better validation loss before stopping; null runs every epoch."""
    least_batches: PositiveInt = 1
    """An epoch passes over a small cohort again until it has had this many batches."""
    cosine_decay: bool = False


class Pretraining(Schedule):
    loss: Literal["mse_ssim", "mse", "none"] = "mse_ssim"
    learning_rate: PositiveFloat = 1e-4
    statistics_scans: PositiveInt = 400
    """The cohort's mean and the targets' scale come from at most this many of the scans."""
    max_epochs: PositiveInt = 40
    patience: PositiveInt | None = 5


class Finetuning(Schedule):
    compression_rate: NonNegativeFloat = 1e-5
    classification_rate: NonNegativeFloat = 1e-4
    weight_decay: NonNegativeFloat = 1e-5
    balance_classes: bool = False
    max_epochs: PositiveInt = 100
    patience: PositiveInt | None = 15


def _as_cuts(value: object) -> object:
    """Accept ``60`` and ``60,70`` where a list is expected."""
    return str(value).split(",") if isinstance(value, str | int | float) else value


class StudySettings(Section):
    folds: int = Field(5, ge=2)
    split: Literal["subject", "site"] = "subject"
    inner_folds: int = Field(5, ge=2)
    target_error: float = Field(0.05, gt=0, le=1)
    seed: NonNegativeInt = 0
    subgroups: dict[
        str, Annotated[tuple[float, ...], BeforeValidator(_as_cuts), Field(min_length=1)]
    ] = Field(default_factory=dict)
    """Where to cut covariates for the report's subgroups, such as ``{age: [60, 70]}``."""


class Config(Section):
    name: str = "custom"
    data: DataSettings = DataSettings()
    network: NetworkSettings = NetworkSettings()
    pretraining: Pretraining = Pretraining()
    finetuning: Finetuning = Finetuning()
    study: StudySettings = StudySettings()

    def to_yaml(self) -> str:
        """Write every key, so that the file means the same whatever later defaults are."""
        keys = {"extends": None, **self.model_dump(mode="json")}
        return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)


def load_config(
    source: str | Path = "default", overrides: Overrides = (), base: Config | None = None
) -> Config:
    """Load a built-in recipe by name or a YAML file, changed by ``section.key=value`` overrides.

    With ``base``, its data and study sections stand wherever ``source`` does not set them.
    """
    keys = _inherit(source, seen=())
    if base:
        keys = _merge(base.model_dump(mode="json", include={"data", "study"}), keys)
    for name, value in _override_pairs(overrides):
        for key in reversed(name.split(".")):
            value = {key: value}
        keys = _merge(keys, value)
    try:
        return Config.model_validate(keys)
    except ValidationError as error:
        raise RefusalError(*map(_explain, error.errors())) from None


def differences(then: Section, now: Section) -> list[str]:
    """List each key that differs, as ``key=<its value then>``."""
    old, new = flatten(then.model_dump()), flatten(now.model_dump())
    return [f"{key}={old.get(key)}" for key in old | new if old.get(key) != new.get(key)]


def training_differences(then: Section, now: Section) -> list[str]:
    """List the `differences` that change what is trained, and not only what is reported."""
    only_reported = ("target_error=", "subgroups.", "data.covariates=")
    changes = differences(then, now)
    return [key for key in changes if not key.removeprefix("study.").startswith(only_reported)]


def flatten(keys: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested keys to ``{"section.key": value}``."""
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def _inherit(source: str | Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    """Lay the keys of ``source`` over those of what it ``extends``, by default ``default``."""
    if source in RECIPES:
        path = _RECIPES_FOLDER / f"{source}.yaml"
    elif not (path := Path(source)).is_file():
        raise refusal(
            source,
            "This is neither a config file nor a built-in recipe.",
            f"The recipes are {', '.join(RECIPES)}.",
        )
    if path.resolve() in seen:
        raise refusal(path, "This config extends itself.", "Correct its `extends` key.")
    keys = _parse_yaml(path.read_bytes(), path)
    if not isinstance(keys, dict):
        raise refusal(
            path, "This is empty, or not a config.", "Write sections with `key: value` lines."
        )
    keys = {"name": path.stem} | keys
    if (parent := keys.pop("extends", "default")) is None:
        return keys
    parent = parent if parent in RECIPES else path.parent / str(parent)
    return _merge(_inherit(parent, (*seen, path.resolve())), keys)


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, where YAML would silently take the later."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        names = [str(key.value) for key, _ in node.value]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise yaml.MarkedYAMLError(None, None, f"{repeated[0]} is given twice", node.start_mark)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str | bytes, where: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise refusal(where, f"This is not valid YAML: {cause}.", "Correct it.") from None


def _override_pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    """List the keys and values in the order given. A key may come twice."""
    if isinstance(overrides, Mapping):
        return list(overrides.items())
    if isinstance(overrides, str):
        return [_parse_override(overrides)]
    return [_parse_override(override) for override in overrides]


def _parse_override(override: str) -> tuple[str, Any]:
    name, equals, text = override.partition("=")
    if not equals:
        raise refusal(f"--set {override}", "There is no value.", "Write section.key=value.")
    return name.strip(), _parse_yaml(text, f"--set {override}")


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(merged.get(key), dict) and isinstance(value, dict | None):
            value = _merge(merged[key], value or {})
        merged[key] = value
    return merged


def _known_keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.default, BaseModel):
            yield from _known_keys(type(field.default), f"{prefix}{name}.")


def _explain(error: Any) -> Finding:
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return Finding(f"config key {key}", f"It is {error['input']!r}.", f"{error['msg']}.")
    nearest = difflib.get_close_matches(key.lower(), list(_known_keys(Config)), n=1, cutoff=0)[0]
    return Finding(f"config key {key}", "There is no such key.", f"Did you mean {nearest}?")
