"""Read the training statistics of a stored model."""

from pathlib import Path
from typing import Any

from stegolab.manifests import read_manifest


def read_training_statistics(model: Path | None) -> dict[str, Any]:
    """Return the manifest of `model` if it has the built-in trainers' statistics, and otherwise an empty dict.

    A plug-in's trainer may store its model in any format.
    """
    manifest = read_manifest(model) if model and (model / "manifest.json").is_file() else {}
    return manifest if {"settings", "steps", "seconds", "history"} <= manifest.keys() else {}
