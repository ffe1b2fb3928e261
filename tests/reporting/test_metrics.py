import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from stegolab.errors import InputError
from stegolab.reporting.metrics import compute_detection_metrics, compute_error_gain, compute_error_ratio


def make_scores(seed, separation=1.0, group_count=60, group_size=6):
    random = np.random.default_rng(seed)
    margins = np.repeat(random.normal(separation, 0.5, group_count), group_size)
    noise = random.normal(size=(2, len(margins)))
    groups = np.arange(len(margins)) // group_size
    return pd.DataFrame({"group": groups, "cover": noise[0] - margins, "stego": noise[1] + margins})


def make_perfect_scores(groups):
    return pd.DataFrame({"group": groups, "cover": -1.0, "stego": 1.0})


def test_detection_metrics_with_ties_equal_scikit_learn():
    scores = make_scores(0).round(1)
    labels, values = np.repeat([0, 1], len(scores)), np.concatenate([scores["cover"], scores["stego"]])
    result = compute_detection_metrics(scores)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(labels, values > 0)) == 1 - result["error"]
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(labels, values))
    assert result["n_test"] == len(labels)
    assert result["ci_low"] < result["accuracy"] < result["ci_high"]


def test_detection_metrics_count_repeated_covers_once():
    scores = make_scores(0)
    assert compute_detection_metrics(pd.concat([scores] * 3)) == pytest.approx(compute_detection_metrics(scores))


def test_detection_metrics_of_few_perfect_groups_have_wide_interval_whatever_their_size():
    assert compute_detection_metrics(make_perfect_scores([*"abc"] * 1000))["ci_low"] < 0.7


def test_metrics_of_single_group_have_no_interval():
    scores = make_scores(0, group_count=1)
    result = (
        compute_detection_metrics(scores) | compute_error_gain(scores, scores) | compute_error_ratio(scores, scores)
    )
    assert np.isnan([result[f"{name}_{end}"] for name in ("ci", "gain", "ratio") for end in ("low", "high")]).all()


@pytest.mark.parametrize("index_columns", [["cover_id"], ["group", "cover_id"]])
def test_gain_and_ratio_pair_rows_by_index_on_common_covers(index_columns):
    scores, baseline = (make_scores(seed, separation) for seed, separation in [(0, 0.3), (1, 1.5)])
    error, baseline_error = (compute_detection_metrics(table[10:-20])["error"] for table in (scores, baseline))
    scores, baseline = (
        table.assign(cover_id=table.index).set_index(index_columns, drop=False)
        for table in (scores[10:], baseline[:-20])
    )
    result = compute_error_gain(scores, baseline[::-1]) | compute_error_ratio(scores, baseline[::-1])
    assert 0 < result["gain_low"] < result["gain"] == pytest.approx(error - baseline_error)
    assert 1 < result["ratio_low"] < result["ratio"] == pytest.approx(error / baseline_error)


def test_gain_without_common_cover_raises_input_error():
    with pytest.raises(InputError, match="cover in common"):
        compute_error_gain(make_scores(0)[:10], make_scores(0)[10:])


def test_ratio_without_errors_has_positive_width():
    perfect = make_perfect_scores(np.arange(300) // 10)
    result = compute_error_ratio(perfect, perfect.assign(stego=-1.0))
    assert result["ratio"] == result["ratio_low"] == 0 < result["ratio_high"] < 0.2
    result = compute_error_ratio(perfect.assign(stego=-1.0), perfect)
    assert np.isnan(result["ratio"])
    assert 5 < result["ratio_low"] < result["ratio_high"] == np.inf
