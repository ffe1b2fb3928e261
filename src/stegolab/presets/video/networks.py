"""Train a network on a video feature map."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stegolab.errors import InputError
from stegolab.features import VIDEO_FEATURES
from stegolab.pipeline.stages import networks

_TILE_ALIGNMENT_PIXELS = 32

score_detector = networks.score_detector


def train_detector(directory: Path, *, features: str, tiling: Mapping[str, Any], **arguments: Any) -> None:
    """Call `stages.networks.train_detector`, with the `tile` of `tiling` converted from pixels to feature elements.

    Raises:
        InputError: The feature set `features` is not a map.
    """
    feature_set = VIDEO_FEATURES.load(features)
    spacing = getattr(feature_set, "SPACING", 0)
    if spacing not in (1, 2, 4, 8, 16, 32) or not hasattr(feature_set, "PADDING"):
        raise InputError(f"a network requires features with PADDING and a SPACING that divides 32, got {features!r}")
    tile, alignment = tiling["tile"] and tiling["tile"] // spacing, _TILE_ALIGNMENT_PIXELS // spacing
    tiling = {"tile": tile, "padding": feature_set.PADDING, "alignment": alignment}
    networks.train_detector(directory, tiling=tiling, **arguments)
