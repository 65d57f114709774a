"""Columns are taken by position, so a DataFrame whose names say that they are others is refused."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import nn

CHANGES = [
    (lambda frame: frame[list("acbd")], "'c' is column 1 of .*X, but was column 2"),
    (lambda frame: frame.rename(columns={"b": "z"}), "'z' is column 1 of .*X, but that was 'b'"),
    (lambda frame: frame[list("abc")], "3 columns, but there were 4"),
]


@pytest.fixture
def frame(blobs):
    return pd.DataFrame(blobs[0], columns=list("abcd"), index=range(100, 190))


def build():
    return nn.Sequential(nn.StandardScaler(), nn.Linear(4, 3))


@pytest.mark.parametrize(("change", "message"), CHANGES)
def test_other_columns_are_refused_everywhere(change, message, frame, blobs, tmp_path):
    (X, y), _ = nn.split(frame, blobs[1], test=0)
    model, scaler = build(), nn.MinMaxScaler().fit(frame)
    nn.fit(model, X, y, epochs=1)
    nn.save(model, tmp_path / "model")
    loaded = nn.load(build(), tmp_path / "model")
    for use in (
        *(model, loaded, model[0], loaded[0], model[:1], scaler.transform, scaler.inverse_transform),
        lambda X: model(x=X),
        lambda X: nn.predict(loaded, X),
        lambda X: nn.evaluate(loaded, X, y),
        lambda X: nn.fit(loaded, X, y, epochs=0),
        lambda held: nn.fit(build(), X, y, validation=(held, y), epochs=0),
        lambda X: nn.fit(nn.Sequential(scaler, nn.Linear(4, 3)), X, y, epochs=0),
    ):
        use(X)
        use(X.to_numpy())
        with pytest.raises(ValueError, match=message):
            use(change(X))


def test_a_scaler_deep_in_a_model_keeps_its_order(frame):
    model = nn.Sequential(np.negative, nn.StandardScaler().fit(-frame))
    with pytest.raises(ValueError, match="was column 3"):
        nn.predict(model, frame[list("dcba")])


def test_one_row_of_a_frame_is_checked_too(frame, blobs):
    model = build()
    nn.fit(model, frame, blobs[1], epochs=1)
    np.testing.assert_allclose(nn.predict(model, frame.iloc[0]), nn.predict(model, frame)[0])
    with pytest.raises(ValueError, match="was column 3"):
        nn.predict(model, frame.iloc[0][::-1])


def test_loading_replaces_the_names(frame, blobs, tmp_path):
    model, other, path = build(), build(), tmp_path / "model"
    nn.fit(model, frame, blobs[1], epochs=1)
    odd = frame.set_axis([1, ("x", 2), pd.Timestamp(0), 0.5], axis=1)
    nn.fit(other, odd, blobs[1], epochs=1)
    nn.save(other, path)
    assert (nn.predict(nn.load(model, path), odd) == nn.predict(other, odd)).all()
    with pytest.raises(ValueError, match="'a' is column 0"):
        model(frame)
    save_file(other.state_dict(), path)
    assert nn.load(model, path).feature_names == model[0].feature_names == ()


def test_split_and_kfold_keep_frames(frame, blobs):
    y = pd.Series(blobs[1], frame.index)
    for X_part, y_part in (*nn.split(frame, y), *next(nn.kfold(frame, y))):
        assert X_part.equals(frame.loc[X_part.index]) and y_part.equals(y.loc[X_part.index])
