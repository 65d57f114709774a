"""Files that version 0.1 wrote. Users hold such files, so every later version opens them, whole."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nn
from tests.nn.common import assert_same_state

FOLDER = Path(__file__).parent / "released"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
X, Y = EXPECTED["X"], EXPECTED["y"]


def from_checkpoint(path=FOLDER / "checkpoint.safetensors"):
    model = nn.Sequential(nn.StandardScaler(), nn.MLP([3, 5, 2], activation="tanh", dropout=0.1))
    optimizer = nn.Adam(model.parameters())
    return nn.load(model, path, optimizer=optimizer), optimizer


def from_pickle():
    return pickle.loads((FOLDER / "model.pickle").read_bytes())


@pytest.mark.parametrize("opened", [from_checkpoint, from_pickle])
def test_a_model_and_its_optimizer_open(opened):
    model, optimizer = opened()
    np.testing.assert_allclose(nn.predict(model, X), EXPECTED["logits"], rtol=1e-13)
    assert optimizer.steps == EXPECTED["steps"]


@pytest.mark.parametrize("jit", [False, True])
def test_both_train_on_alike_and_can_be_saved_again(jit, tmp_path):
    runs = [from_checkpoint(), from_pickle()]
    for model, optimizer in runs:
        nn.fit(model, X, Y, optimizer=optimizer, epochs=4, rng=0, jit=jit)
    (model, optimizer), (other, other_optimizer) = runs
    assert_same_state(model, other)
    assert_same_state(optimizer, other_optimizer)
    nn.save(other, tmp_path / "again", optimizer=other_optimizer)
    assert_same_state(from_checkpoint(tmp_path / "again")[0], model)


def test_a_classifier_opens():
    classifier = pickle.loads((FOLDER / "classifier.pickle").read_bytes())
    np.testing.assert_allclose(classifier.predict_proba(X), EXPECTED["proba"], rtol=1e-13)
    assert set(classifier.predict(X)) <= {"no", "yes"} and classifier.history_.diagnose().verdict


def test_a_pickle_opens_before_nn_is_imported():
    code = f"import pickle; pickle.load(open({str(FOLDER / 'model.pickle')!r}, 'rb'))"
    subprocess.run([sys.executable, "-c", code], check=True)
