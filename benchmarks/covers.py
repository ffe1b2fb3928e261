"""The covers of the benchmarks that measure detection errors."""

from pathlib import Path

import numpy as np
from PIL import Image

from stegolab.media.dct import Jpeg, quality_steps
from stegolab.media.jpeg import JpegFile, is_jpeg


def list_covers(directory: Path) -> list[Path]:
    """Return the files at any depth, in a seeded random order."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def read_jpeg_cover(path: Path) -> Jpeg:
    """Return a JPEG as it is, or another image's luma compressed at QF 75."""
    if is_jpeg(path):
        return JpegFile(path).image
    return Jpeg.compress(np.array(Image.open(path).convert("L")), quality_steps(75))
