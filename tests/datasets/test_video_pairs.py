import numpy as np
import pandas as pd
import pytest

from stegolab.datasets.pairs import read_split, write_scores
from stegolab.datasets.splits import TEST, TRAINING, VALIDATION
from stegolab.datasets.video_pairs import VideoPairs
from stegolab.errors import InputError
from stegolab.features.store import save_features


def test_video_pairs_with_empty_rows_excludes_them_per_condition(tmp_path):
    empty_rows = {"covers": [], "first": [0, 2, 4], "second": [2]}
    for offset, (name, rows) in enumerate(empty_rows.items()):
        arrays = [("clip", np.arange(6.0)[:, None] + 10 * offset)]
        save_features(tmp_path / name, "luma", arrays, empty_rows={"clip": rows})
    conditions = [(tmp_path / "covers", tmp_path / name) for name in ("first", "second")]
    split = pd.DataFrame({"source": "clip", "sample": range(6), "role": np.repeat([TRAINING, VALIDATION, TEST], 2)})
    split.to_csv(tmp_path / "split.csv", index=False)
    pooled = VideoPairs(conditions=conditions)
    assert np.array(pooled.get_pairs(split[:3]))[..., 0].tolist() == [[0, 20], [1, 11], [1, 21]]
    assert pooled.count_pairs(split[:4]) == [1, 2, 0, 1]
    tests = [
        {"columns": {"index": index}, "load_pairs": lambda item=item: VideoPairs(conditions=[item]), "split": tmp_path}
        for index, item in enumerate(conditions)
    ]
    write_scores(tmp_path, tests, lambda pairs: np.array(pairs)[..., 0], tmp_path)
    scores = pd.read_csv(tmp_path / "scores.csv")[["index", "cover", "stego", "n_excluded"]]
    assert scores.to_numpy().tolist() == [[0, 5, 15, 3], [1, 4, 24, 1], [1, 5, 25, 1]]


def test_read_split_with_only_empty_test_pairs_raises_input_error(tmp_path):
    save_features(tmp_path, "luma", [("clip", np.zeros((3, 1)))], empty_rows={"clip": [2]})
    split = pd.DataFrame({"source": "clip", "sample": range(3), "role": [TRAINING, VALIDATION, TEST]})
    split.to_csv(tmp_path / "split.csv", index=False)
    with pytest.raises(InputError, match="no stego of the test set"):
        read_split(tmp_path, VideoPairs(conditions=[(tmp_path, tmp_path)]))
