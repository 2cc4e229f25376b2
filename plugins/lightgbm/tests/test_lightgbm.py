import subprocess
import sys

import numpy as np
from resample_kit_lightgbm import make_lightgbm


def test_loading_the_plugin_does_not_import_the_library():
    code = "import sys, resample_kit_lightgbm as plugin; plugin.resample_kit_classifiers(); "
    subprocess.run(
        [sys.executable, "-c", code + "assert 'lightgbm' not in sys.modules"], check=True
    )


def test_is_seeded_silent_and_on_one_thread(dataset, capfd):
    def predict_probabilities(seed):
        classifier = make_lightgbm(colsample_bytree=0.4, random_state=seed)
        return classifier.fit(*dataset).predict_proba(dataset[0])

    assert np.array_equal(predict_probabilities(0), predict_probabilities(0))
    assert not np.array_equal(predict_probabilities(0), predict_probabilities(1))
    assert capfd.readouterr() == ("", "")
    assert make_lightgbm().n_jobs == 1


def test_tunes_exports_and_reloads(round_trip):
    result = round_trip("--sampler=smote", "--classifier=lightgbm", "--tune-classifier")
    assert result["classifier"]["name"] == "lightgbm"
    assert "resample-kit-lightgbm" in result["versions"]
