"""Which config a command uses on prepared data."""

from collections.abc import Sequence
from pathlib import Path

from data_tools.base.findings import refusal
from dpnn_tf.config import CONFIG_FILE, RECIPES, Config, Overrides, flatten, load_config

BASELINE_NAMES = ("tensor-svm", "ssm-pca")
METHODS = ("default", "paper", "bl1", "bl2", *BASELINE_NAMES, "resnet3d")


def config_for(data: Path, source: str | Path | None, overrides: Overrides) -> Config:
    """By default the config that ``data`` was prepared with, whose data section always stands."""
    if not (data / CONFIG_FILE).is_file():
        load_config(source or "default", overrides)  # A mistake in these is named first.
        raise refusal(data, "No prepared data is here.", "Give the --out of `dpnn prepare`.")
    prepared = load_config(data / CONFIG_FILE)
    config = load_config(source or data / CONFIG_FILE, overrides, base=prepared)
    recipes_own = load_config(source, base=prepared).data if source in RECIPES else prepared.data
    asked, then, own = (flatten(d.model_dump()) for d in (config.data, prepared.data, recipes_own))
    if changed := [
        key for key, value in asked.items() if value not in (then.get(key), own.get(key))
    ]:
        raise refusal(
            f"config key data.{changed[0]}",
            f"The data section is fixed at `prepare`, where this was {then.get(changed[0])}.",
            "Run `dpnn prepare` again with the new value.",
        )
    return config.model_copy(update={"data": prepared.data})


def method_configs(
    data: Path, methods: Sequence[str], source: str | Path | None, overrides: Overrides
) -> dict[str, Config]:
    """By folder name. ``source`` stands for ``default``, and gives every method its folds."""
    first = config_for(data, source, overrides)
    configs = {}
    for method in map(str.strip, methods.split(",") if isinstance(methods, str) else methods):
        if method not in (*METHODS, *RECIPES) and not Path(method).is_file():
            problem = "This is neither a method nor a config file."
            raise refusal(f"--methods {method}", problem, f"The methods are {', '.join(METHODS)}.")
        if method == "default" or method in BASELINE_NAMES:
            name, config = method, first
        else:
            name, config = Path(method).stem, config_for(data, method, overrides)
        if name in configs:
            raise refusal(f"--methods {method}", f"{name} is named twice.", "Name it once.")
        recipe = first.name if method == "default" else name
        configs[name] = config.model_copy(update={"name": recipe, "study": first.study})
    return configs
