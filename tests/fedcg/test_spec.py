import numpy as np
import pytest

from fedsc.errors import InputError
from fedsc.fedcg.site import site_data
from fedsc.fedcg.spec import TrainingSpec

BASE = {"classes": ("1", "2"), "n_features": 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ("a",)}, "classes"),
        ({"classes": ("a", "a")}, "twice"),
        ({"features": ("a",)}, "do not fit"),
        ({"n_features": 10**6}, "too large a network"),
        ({"n_features": 100, "image_shape": (1, 2, 50)}, "channels"),
        ({"n_domains": 33}, "n_domains"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"recipe": {"centre": True}}, "standardises"),
        ({"version": 2}, "version"),
        ({"script": "x"}, "script"),
    ],
)
def test_a_spec_is_bounded(change, message):
    with pytest.raises(InputError, match=message):
        TrainingSpec.checked(**BASE | change)


@pytest.mark.parametrize("labels", [[2, 1], [2.0, 1.0], [" 2", "1"], [b"2", b"1"], np.array([2, 1], "f4")])
def test_labels_match_however_a_file_stores_them(labels):
    assert site_data(TrainingSpec(**BASE), np.eye(2), labels).classes.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (np.eye(2), [1, 3], 'the labels "3"'),
        (np.eye(2), [1, np.nan], "row 2: the label is missing"),
        (np.eye(2), [1], "2 rows and 1 labels"),
        (np.eye(3), [1, 1, 1], "3 features, and the model has 2"),
        (np.array([[0, 0], [np.nan, 0]]), [1, 2], "row 2: a value is missing"),
        (np.array([[1e200, 0], [0, 0]]), [1, 2], "row 1: .* scale the feature down"),
    ],
)
def test_a_site_that_does_not_fit_the_job(rows, labels, message):
    with pytest.raises(InputError, match=f"north.csv.*{message}"):
        site_data(TrainingSpec(**BASE), rows, labels, source="north.csv")
