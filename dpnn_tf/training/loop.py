"""The one training loop. A stage supplies the step; the loop owns epochs, stopping and resuming."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from data_tools.base.archives import Arrays
from data_tools.base.findings import refusal
from data_tools.base.progress import Progress
from data_tools.records.index import ScanEntry
from dpnn_tf.training.checkpoints import Checkpoint, restore, snapshot
from dpnn_tf.training.stages import Batch, Measures, Stage

CHECKPOINT_INTERVAL_S = 20.0

Loader = Callable[[list[ScanEntry]], Batch]


@dataclass(frozen=True)
class Job:
    name: str
    """Such as ``fold-1/finetuning``."""
    load: Loader
    training: Sequence[ScanEntry]
    validation: Sequence[ScanEntry]
    seed: Sequence[int]


def fit(
    stage: Stage,
    job: Job,
    checkpoint: Checkpoint,
    on_epoch: Callable[[int, dict[str, float]], None],
    progress: Progress,
) -> None:
    """Train, or go on from the checkpoint. With a patience, the best epoch's weights are restored.

    An epoch's order depends on the seed and its number alone, so resuming changes nothing.
    """
    schedule = stage.schedule
    state = stage.model_variables + stage.optimiser_variables
    stage.reset_optimisers()
    checkpoint.resume(state)
    history = checkpoint.history
    steps = max(math.ceil(len(job.training) / stage.batch_size), schedule.least_batches)

    def epochs_since_best() -> int:
        if schedule.patience is None or not history:
            return 0
        return len(history) - 1 - int(np.argmin([row["validation_loss"] for row in history]))

    def rate_factor(step: int) -> float:
        angle = math.pi * step / (steps * schedule.max_epochs)
        return (1 + math.cos(angle)) / 2 if schedule.cosine_decay else 1.0

    saved_at = time.monotonic()
    with progress.task(job.name, steps * schedule.max_epochs) as advance:
        advance(steps * len(history))
        while len(history) < schedule.max_epochs and epochs_since_best() != schedule.patience:
            epoch = len(history)
            order = np.random.default_rng([*job.seed, epoch]).permutation(len(job.training))
            measured = []
            for step, batch in enumerate(_batches(stage, job.load, job.training, order, steps)):
                measured.append(stage.train(batch, rate_factor(epoch * steps + step)))
                advance(1)
            row = _means("training", _joined(measured))
            if job.validation:
                row |= _means("validation", evaluate(stage, job.load, job.validation))
            row |= {
                f"{part}_rate": r for part, r in stage.rates(rate_factor(epoch * steps)).items()
            }
            _stop_if_not_finite(row, job.name, epoch)
            history.append(row)
            if epochs_since_best() == 0:
                checkpoint.best = snapshot(stage.model_variables)
            on_epoch(epoch, row)
            if time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                checkpoint.save(state)
                saved_at = time.monotonic()
    checkpoint.save(state)
    restore(stage.model_variables, checkpoint.best)


def evaluate(stage: Stage, load: Loader, scans: Sequence[ScanEntry]) -> Arrays:
    """Compute the stage's measures for each scan, in inference mode."""
    steps = math.ceil(len(scans) / stage.batch_size)
    batches = _batches(stage, load, scans, np.arange(len(scans)), steps)
    measures = _joined([stage.evaluate(batch) for batch in batches])
    return {name: values[: len(scans)] for name, values in measures.items()}


def _batches(
    stage: Stage, load: Loader, scans: Sequence[ScanEntry], order: np.ndarray, steps: int
) -> Iterator[Batch]:
    """Yield full batches, wrapping round to the first scans. Each loads while the last is used."""
    rows = [[scans[at] for at in row] for row in np.resize(order, (steps, stage.batch_size))]
    with ThreadPoolExecutor(1) as loader:
        upcoming = loader.submit(load, rows[0])
        for row in rows[1:]:
            batch, upcoming = upcoming.result(), loader.submit(load, row)
            yield batch
        yield upcoming.result()


def _joined(measured: Iterable[Measures]) -> Arrays:
    measured = list(measured)
    return {name: np.concatenate([batch[name] for batch in measured]) for name in measured[0]}


def _means(split: str, measures: Arrays) -> dict[str, float]:
    return {f"{split}_{name}": float(v.mean()) for name, v in measures.items() if v.ndim == 1}


def _stop_if_not_finite(row: dict[str, float], job: str, epoch: int) -> None:
    if not all(map(math.isfinite, row.values())):
        raise refusal(
            job,
            f"The loss became NaN or infinite in epoch {epoch + 1}.",
            "Lower the learning rates, and train into a new folder.",
        )
