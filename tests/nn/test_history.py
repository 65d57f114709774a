import sys

import numpy as np
import pytest

import nn

EACH_SEED = pytest.mark.parametrize("seed", range(3))


def ring(m, seed, noise=0.0):
    """Points inside or outside a circle; `noise` is the share of labels that are wrong."""
    nn.seed(seed)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, 2))
    return X, ((X**2).sum(1) > 1.4) ^ (rng.random(m) < noise)


def run(sizes, data, dropout=0, **options):
    options = {"validation": 0.4, "lr": 0.03, "epochs": 60, "batch_size": 64, **options}
    return nn.fit(nn.MLP(sizes, dropout=dropout), *data, **options)


@EACH_SEED
def test_a_line_under_fits_a_ring(seed):
    diagnosis = run([2, 1], ring(300, seed)).diagnose()
    assert diagnosis.verdict == "under-fitting" and "wider" in diagnosis.advice
    assert diagnosis.figures["share"] == pytest.approx(1, abs=0.05)


@EACH_SEED
def test_too_few_epochs_under_fit(seed):
    diagnosis = run([2, 16, 1], ring(300, seed), lr=0.002, epochs=8).diagnose()
    assert diagnosis.verdict == "under-fitting" and "more epochs" in diagnosis.advice


@EACH_SEED
@pytest.mark.parametrize("dropout", [0, 0.5])
def test_fitting(seed, dropout):
    assert run([2, 16, 1], ring(300, seed), dropout).diagnose().verdict == "fitting"


@EACH_SEED
def test_a_large_network_over_fits_a_few_noisy_rows(seed):
    history = run([2, 32, 32, 1], ring(60, seed, noise=0.25), lr=0.01, epochs=200)
    diagnosis = history.diagnose()
    assert diagnosis.verdict == "over-fitting" and f"epoch {history.best_epoch} " in diagnosis.advice
    assert f"{history.final_val_loss:.3g}" in str(diagnosis)


@pytest.mark.parametrize(
    ("val_loss", "verdict"), [([0.5, 0.05, 0.2], "over-fitting"), ([0.5, 0.3, 0.2], "fitting")]
)
def test_a_validation_loss_that_climbs_again_is_over_fitting(val_loss, verdict):
    ending = {"final_loss": 0.01, "final_val_loss": 0.2, "baseline": 1, "val_baseline": 1}
    history = nn.History("mse", None, 1, [0.5, 0.1, 0.01], val_loss=val_loss, **ending)
    assert history.diagnose().verdict == verdict


@EACH_SEED
@pytest.mark.parametrize("options", [{"optimizer": nn.SGD, "lr": 30}, {"lr": 20, "batch_size": 16}])
def test_too_high_a_rate_does_not_converge(seed, options):
    history = run([2, 16, 1], ring(300, seed, noise=0.2), epochs=20, **options)
    assert history.stopped == "epochs" and history.diagnose().verdict == "not converging"


def test_noisy_targets_can_be_allowed_for():
    history = run([2, 8, 1], ring(600, 0, noise=0.2), epochs=20)
    assert history.diagnose().verdict == "under-fitting"
    assert history.diagnose(good_loss=0.6).verdict == "fitting"


def test_the_verdict_does_not_depend_on_the_units():
    X = np.linspace(-1, 1, 50)
    for unit in (1e-3, 1e3):
        history = run([1, 1], (X, unit * X), optimizer=nn.SGD, lr=0.5, validation=None)
        assert history.baseline == pytest.approx(np.var(unit * X))
        assert history.diagnose().verdict == "fitting" and "held-out" in history.diagnose().advice


def test_plot(blobs, tmp_path):
    history = nn.fit(nn.MLP([4, 3]), *blobs, epochs=3, validation=0.2)
    figure = history.plot(tmp_path / "curves.svg")
    curves = [list(line.get_ydata()) for ax in figure.axes for line in ax.lines]
    assert curves == [history.loss, history.val_loss, history.score, history.val_score]
    assert "<svg" in (tmp_path / "curves.svg").read_text()


def test_a_missing_extra_is_named(blobs, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "nn.training.figures", raising=False)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        nn.fit(nn.MLP([4, 3]), *blobs, epochs=1).plot()
