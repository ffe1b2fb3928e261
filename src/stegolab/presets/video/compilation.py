"""Fill Numba's cache before parallel jobs start."""

import numpy as np

from stegolab.coding import stc
from stegolab.coding.keys import Key
from stegolab.hevc.encoder.picture import encode_picture
from stegolab.hevc.parser.pictures import intra_pictures
from stegolab.media.frames import Frame


def call_entry_points() -> None:
    """Call every compiled entry point once."""
    list(intra_pictures(encode_picture(Frame.from_bytes(bytes(96), 8, 8), qp=32).stream))
    stc.embed(np.zeros(2, np.uint8), np.ones(2), np.ones(1, np.uint8), Key.from_seed(0))
