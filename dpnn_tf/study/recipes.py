"""Which config a command uses on prepared data."""

from collections.abc import Sequence
from pathlib import Path

from data_tools.base.findings import refusal
from dpnn_tf.config import CONFIG_FILE, RECIPES, Config, Overrides, flatten, load_config
from dpnn_tf.methods.table import METHODS, Plan, check_network

COMPARED_BY_DEFAULT = (
    "default",
    "ssm-pca",
    "regions",
    "tensor-svm",
    "paper",
    "paper-weighted",
    "bl1",
    "bl2",
    "resnet3d",
)
"""The quick methods come first. On generic data, those that need FDG are left out."""


def config_for(data: Path, source: str | Path | None, overrides: Overrides) -> Config:
    """Load the config for a study of ``data``: by default, the one that it was prepared with.

    The prepared data section always stands.
    """
    if not (data / CONFIG_FILE).is_file():
        load_config(source or "default", overrides)  # A mistake in these is named first.
        raise refusal(data, "No prepared data is here.", "Give the --out of `dpnn prepare`.")
    prepared = load_config(data / CONFIG_FILE)
    config = load_config(source or data / CONFIG_FILE, overrides, base=prepared)
    check_network(config)
    asked, fixed = flatten(config.data.model_dump()), flatten(prepared.data.model_dump())
    # A built-in recipe's own data settings yield to the prepared ones without complaint.
    built_in = load_config(source, base=prepared) if source in RECIPES else prepared
    of_recipe = flatten(built_in.data.model_dump())
    for key, value in asked.items():
        if value not in (fixed.get(key), of_recipe.get(key)):
            raise refusal(
                f"config key data.{key}",
                f"The data section is fixed at `prepare`, where this was {fixed.get(key)}.",
                "Run `dpnn prepare` again with the new value.",
            )
    return config.model_copy(update={"data": prepared.data})


def comparison_plans(
    data: Path, methods: Sequence[str], source: str | Path | None, overrides: Overrides
) -> dict[str, Plan]:
    """Plan a study of each method, by its folder's name, all on the folds of ``source``.

    The method called ``default`` is ``source`` itself.
    """
    if isinstance(methods, str):
        methods = methods.split(",")
    shared = config_for(data, source, overrides)
    baselines = [name for name, entry in METHODS.items() if not entry.is_network]
    is_fdg, plans = shared.data.modality == "fdg", {}
    for method in map(str.strip, methods):
        name = Path(method).stem
        if name in plans:
            raise refusal(f"--methods {method}", f"{name} is named twice.", "Name it once.")
        if method == "default":
            plans[name] = Plan(shared)
        elif method in baselines and METHODS[method].needs_fdg and not is_fdg:
            if methods is not COMPARED_BY_DEFAULT:
                raise refusal(
                    f"--methods {method}",
                    "It needs FDG brain scans, and this data was prepared as generic.",
                    "Leave it out.",
                )
        elif method in baselines:
            plans[name] = Plan(shared.model_copy(update={"name": name}), baseline=method)
        elif method in RECIPES or Path(method).is_file():
            config = config_for(data, method, overrides)
            plans[name] = Plan(config.model_copy(update={"name": name, "study": shared.study}))
        else:
            raise refusal(
                f"--methods {method}",
                "This is neither a method nor a config file.",
                f"The methods are {', '.join([*RECIPES, *baselines])}.",
            )
    return plans
