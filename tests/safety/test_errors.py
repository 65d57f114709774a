"""Shape errors, and detect_anomaly."""

import re
import threading

import numpy as np
import pytest

from autograd import detect_anomaly, grad, hessian
from tests.shared.common import T, close

W1, X, v = T(np.ones((4, 3))), np.ones((100, 3)), T(np.ones(4), name="bias")

MESSAGES = {
    "cannot multiply W1 (4, 3) by X (100, 3): inner sizes 3 and 100 differ. Did you mean X.T?": lambda: (
        W1 @ X
    ),
    "by bias (4,): inner sizes 3 and 4 differ. Did you mean W1.T or bias @ W1?": lambda: np.dot(W1, v),
    "@ takes no scalars. Did you mean *?": lambda: W1 @ 2,
    "cannot add W1 (4, 3) and bias (4,): sizes 3 and 4 differ along axis -1": lambda: W1 + v,
    "Did you mean bias[:, None] or W1.T?": lambda: W1 - v,
    "elementwise: sizes 3 and 4 differ along axis -1. Did you mean W1 @ right": lambda: W1 * W1.T,
    "cannot join W1 (4, 3) and X (100, 3) along axis 1": lambda: np.hstack([W1, X]),
    "Did you mean axis=0?": lambda: np.concatenate([W1, X], 1),
    "cannot stack item 0 (4, 3) and item 1 (100, 3)": lambda: np.stack([W1, X]),
    "cannot reshape W1 (4, 3), which has 12 entries, to (5, 2)": lambda: W1.reshape(5, 2),
    "cannot broadcast W1 (4, 3) to (4, 4)": lambda: np.broadcast_to(W1, (4, 4)),
    "cannot index W1 (4, 3): index 4 is out of bounds": lambda: W1[4],
    "an index must hold integers or booleans, not float64": lambda: W1[v],
    "cannot apply inv to W1 (4, 3)": lambda: np.linalg.inv(W1),
    "axis 'j' is both 3 and 100": lambda: np.einsum("ij,jk", W1, X),
}


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("message", MESSAGES)
def test_a_shape_error_names_the_operands_and_the_fix(message):
    with pytest.raises((ValueError, IndexError), match=re.escape(message)):
        MESSAGES[message]()


def test_a_forward_anomaly_is_reported_with_its_line():
    x = T([1.0, -1.0])
    with pytest.raises(FloatingPointError) as caught, detect_anomaly():
        np.exp(np.log(x) + 1)
    first, place, line = str(caught.value).splitlines()
    assert first == "NaN at [1] in the forward pass, from log(x = -1)"
    assert __file__ in place and line.strip() == "np.exp(np.log(x) + 1)"


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize(
    "run", [lambda f, x: f(T(x)).backward(), lambda f, x: grad(f)(x), lambda f, x: hessian(f)(x)]
)
def test_a_backward_anomaly_is_reported_with_the_forward_line(run):
    def f(x):
        root = np.sqrt(x)
        return root.sum()

    with pytest.raises(FloatingPointError, match=r"inf at \[1\] in the backward pass.*sqrt") as caught:
        detect_anomaly()(run)(f, np.array([1.0, 0.0]))
    assert str(caught.value).endswith("root = np.sqrt(x)")


def test_scalars_and_overflow_are_watched_too():
    with pytest.raises(FloatingPointError, match="inf in the forward pass, from multiply"), detect_anomaly():
        T(1e200) * T(1e200)


def test_what_is_meant_is_no_anomaly():
    x = T([0.0, 4.0])
    with detect_anomaly():
        masked = np.where(x > 1, x, -np.inf).softmax()
        (masked + np.where(x > 1, np.sqrt(x), 0)).sum().backward()
    close(x.grad, [0, 0.25])


def test_it_watches_one_block_in_one_thread():
    found = []
    make_nan = lambda: found.append(np.isnan((T(np.nan) * 2).item()))
    thread = threading.Thread(target=make_nan)
    with detect_anomaly():
        thread.start()
        thread.join()
    make_nan()
    assert found == [True, True]
