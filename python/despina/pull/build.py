"""The steps from a source to a finished entry."""

import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import torch
import transformers

from . import PullError, hub
from .export import export_model, load_model
from .model_config import write_config
from .progress import say, step
from .provenance import MODEL_FILE, Provenance, digests_under
from .source import Source
from .tasks import task_of
from .verify import largest_difference, record_cases

# What transformers reads to prepare inputs and decode outputs, so that a client can load it from the entry.
CLIENT_FILES = (
    "config.json",
    "*processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "*.model",
)


def build_entry(source: Source, entry: Path) -> None:
    """Fills the empty folder `entry`."""
    _quieten_libraries()
    torch.manual_seed(0)

    with _stage(f"Reading {source.location}"):
        folder = hub.fetch_description(source)
        task = task_of(folder)
        hub.fetch_weights(source, folder)
    with _stage(f"Running it in PyTorch, for {task.name}"):
        model = load_model(task)
        cases = record_cases(model, task.samples())
    with _stage("Exporting to ONNX"):
        graph = export_model(model, task, cases[0].inputs, entry / MODEL_FILE)
        write_config(entry, task, graph)
    with _stage(f"Comparing with PyTorch on {len(cases)} input sizes"):
        difference = largest_difference(entry / MODEL_FILE, cases)
        say(f"  largest difference: {difference:.1e} of the largest value")

    for pattern in CLIENT_FILES:
        for path in folder.glob(pattern):
            shutil.copyfile(path, entry / path.name)
    Provenance(
        source=source.location,
        revision=source.revision,
        commit=hub.commit_of(source, folder),
        task=task.name,
        largest_difference=difference,
        packages={name: version(name) for name in ("torch", "transformers", "onnxscript")},
        sha256=digests_under(entry),
    ).write(entry)


@contextmanager
def _stage(doing: str) -> Iterator[None]:
    """A step whose libraries may raise anything at a model that they dislike."""
    try:
        with step(doing):
            yield
    except PullError:
        raise
    except Exception as error:
        raise PullError(f"{doing} failed: {type(error).__name__}: {error}") from error


def _quieten_libraries() -> None:
    """Their warnings are for their own developers. The comparison is what vouches for the result."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.set_verbosity_error()
