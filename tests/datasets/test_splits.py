import numpy as np
import pandas as pd
import pytest

from stegolab.datasets.splits import TEST, TRAINING, UNUSED, VALIDATION, assign_roles


def split_groups(sizes, seed, test=0.2):
    groups = np.repeat([f"group{index}" for index in range(len(sizes))], sizes).tolist()
    return pd.DataFrame({"group": groups, "role": assign_roles(groups, test=test, validation=0.2, seed=seed)})


@pytest.mark.parametrize("seed", range(20))
def test_assign_roles_with_one_dominant_group_balances_samples_and_caps_its_weight(seed):
    samples = split_groups([14_315, 240, 240, 500, 500, 600, 600, 500, 300, 250, 500, 690, 570, 500], seed)
    used = samples[samples["role"] != UNUSED]
    assert (used.groupby("group")["role"].nunique() == 1).all()
    fractions = used["role"].value_counts(normalize=True)
    assert fractions[[TEST, VALIDATION, TRAINING]].tolist() == pytest.approx([0.2, 0.16, 0.64], abs=0.04)
    kept_indices = used.index[used["group"] == "group0"]
    assert (len(kept_indices), np.ptp(np.diff(kept_indices))) == (1000, 1)


def test_assign_roles_with_equal_groups_uses_all_samples_and_depends_on_seed():
    first, second = (split_groups([3] * 100, seed, test=0.5)["role"] for seed in (1, 2))
    assert first.value_counts().to_dict() == {TEST: 150, TRAINING: 120, VALIDATION: 30}
    assert (first != second).mean() > 0.4
