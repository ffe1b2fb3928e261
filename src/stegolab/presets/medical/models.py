"""Publish trained networks under their documented paths."""

import os
import shutil
from pathlib import Path


def link_network(directory: Path, *, training: Path) -> None:
    """Hard-link the network in `training` into `directory`, or copy it on a file system without hard links."""
    for name in ("manifest.json", "weights.safetensors"):
        try:
            os.link(training / name, directory / name)
        except OSError:
            shutil.copyfile(training / name, directory / name)
