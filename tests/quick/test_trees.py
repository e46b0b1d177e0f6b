import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from hrn_jax.models.trees import forest_arrays, forest_shapes, predict_forest


@pytest.mark.parametrize("is_classifier", [False, True])
def test_stored_trees_predict_what_scikit_learn_does(is_classifier):
    features = np.random.default_rng(0).normal(size=(1500, 4)).astype(np.float32)
    target = features[:, 0] * features[:, 1] + (features[:, 2] > 1)
    kind = HistGradientBoostingClassifier if is_classifier else HistGradientBoostingRegressor
    estimator = kind(max_iter=8, max_depth=4, min_samples_leaf=40)
    estimator.fit(features[:400], target[:400] > 0.5 if is_classifier else target[:400])
    arrays = forest_arrays("some", estimator)
    assert {name: (array.shape, array.dtype) for name, array in arrays.items()} == forest_shapes("some", 8, 4)
    expected = estimator.decision_function(features) if is_classifier else estimator.predict(features)
    np.testing.assert_allclose(predict_forest("some", arrays, features), expected, atol=1e-5)
