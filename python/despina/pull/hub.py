"""Fetches a model's files, and only those that an export needs. None of them is code."""

from pathlib import Path

from huggingface_hub import snapshot_download

from . import PullError
from .source import Source

DESCRIPTION_FILES = ["*.json", "*.txt", "*.model"]


def fetch_description(source: Source) -> Path:
    """The folder with everything but the weights: enough to refuse a model before a long download."""
    if source.is_folder:
        return Path(source.location)
    return _download(source.location, source.revision, DESCRIPTION_FILES)


def fetch_weights(source: Source, folder: Path) -> None:
    """Completes the folder that `fetch_description` returned."""
    commit = commit_of(source, folder)
    for pattern in ("model*.safetensors", "pytorch_model*.bin"):
        if commit:
            _download(source.location, commit, [pattern])
        if any(folder.glob(pattern)):
            return
    raise PullError(f"{source.location} has no weights: neither model.safetensors nor pytorch_model.bin")


def commit_of(source: Source, folder: Path) -> str | None:
    return None if source.is_folder else folder.name


def _download(model_id: str, revision: str | None, patterns: list[str]) -> Path:
    try:
        folder = snapshot_download(
            model_id, revision=revision, allow_patterns=patterns, ignore_patterns="*/*"
        )
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        raise PullError(
            f"{model_id!r} is not a folder here, and fetching it from the Hugging Face Hub failed. Check the "
            f"id, the revision and the network; a private or gated model needs HF_TOKEN.\n{error}"
        ) from error
    return Path(folder)
