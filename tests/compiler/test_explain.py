import numpy as np
import pytest

import nn
from autograd import JitError, jit, primitive


def test_it_says_when_all_is_native():
    text = jit(lambda a: np.linalg.solve(a, a[0]).sum()).explain(np.eye(3))
    assert text.endswith("In Python: nothing.")


@pytest.mark.parametrize(
    "function, x, line",
    [
        (np.exp, np.ones(3, np.float16), "1 × exp(float16 (3,)): no kernel works in float16"),
        (np.sort, np.ones(3), "1 × argsort(float64 (3,)): it has no kernel"),
        (lambda x: x[np.array([True, False])], np.ones(2), "the index is a mask"),
        (lambda x: x @ x, np.ones((2, 2), int), "no kernel for matmul works in int64"),
        (lambda x: primitive(np.sin)(x), np.ones(3), "called each time"),
    ],
)
def test_it_gives_the_reason(function, x, line):
    assert line in jit(function).explain(x)


def test_it_leaves_a_model_as_it_was():
    def trained(explained):
        nn.seed(0)
        model = nn.MLP([2, 3, 1])
        optimizer = nn.Adam(model.parameters())

        @jit
        def step(X):
            optimizer.zero_grad()
            (model(X) ** 2).sum().backward()
            optimizer.step()

        for _ in range(4):
            if explained:
                assert "In Python: nothing" in step.explain(np.ones((4, 2)))
            step(np.ones((4, 2)))
        return np.concatenate([p.data.ravel() for p in model.parameters()])

    np.testing.assert_array_equal(trained(True), trained(False))


def test_a_method_and_a_refusal():
    class Model:
        @jit
        def forward(self, x):
            return x if x > 0 else -x

    with pytest.raises(JitError, match="would freeze"):
        Model.forward.explain(Model(), 1.0)
