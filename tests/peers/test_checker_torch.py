"""`gradcheck` on PyTorch's own gradients."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch

from autograd import GradcheckError, GradcheckInconclusive, gradcheck


def randn(*shape, **options):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)), **options)


def square(rule):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return rule(g, *ctx.saved_tensors)

    return Square.apply


def failure(f, *args, **options):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(f, *args, **options)
    return caught.value


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_custom_backward_is_what_gets_checked(dtype, requires_grad):
    x = randn(5).to(dtype).requires_grad_(requires_grad)
    assert gradcheck(square(lambda g, x: 2 * g * x), x).checked == {"x": (5,)}
    assert failure(square(lambda g, x: -999 * g), x).operation == "Square"
    assert "1.0001 times" in failure(square(lambda g, x: 2.0002 * g * x), x).cause


def test_the_faulty_function_is_picked_out_and_every_wrong_argument_listed():
    good, bad = square(lambda g, x: 2 * g * x), square(lambda g, x: 2 * x)
    error = failure(lambda x, w, b: good(bad(x @ w).sin() + b).sum(), randn(2, 3), randn(3, 2), randn(2))
    assert error.arguments == ("x", "w")
    assert "Square: its rule for x" in str(error)
    assert "upstream gradient is ignored" in error.cause


def test_a_cut_graph_fails():
    assert "all zeros" in failure(lambda x: x.detach().sin(), randn(3)).cause


def network():
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.ReLU(True), torch.nn.Dropout(0.3)
    return torch.nn.Sequential(*layers, torch.nn.Linear(4, 2))


@pytest.mark.parametrize("fails", [False, True])
def test_a_module_and_the_settings_are_left_as_they_were(fails):
    model, X, y = network(), randn(6, 3), torch.tensor([0, 1, 1, 0, 1, 0])
    model(X).sum().backward()
    pending = model(X).sum()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    held = [(p, p.data_ptr(), p.grad.clone()) for p in model.parameters()]
    last = square(lambda g, x: (1 if fails else 2) * g * x)
    loss = lambda: torch.nn.functional.cross_entropy(last(model(X)), y)
    with torch.no_grad():
        if fails:
            assert "model.4.bias" in failure(loss).arguments
        else:
            assert list(gradcheck(model, X).checked) == ["input", *dict(model.named_parameters())]
            assert gradcheck(loss).resolution < 1e-5
        assert not torch.is_grad_enabled()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(p.data_ptr() == address and torch.equal(p.grad, g) for p, address, g in held)
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.get_default_dtype(), X.dtype, X.requires_grad) == (torch.float32, torch.float32, False)
    pending.backward()


def test_constants_settings_and_captured_tensors():
    w, data = randn(3, requires_grad=True), randn(4, 3)
    f = lambda x, scale, picks, c: (data @ w * x * scale + c @ torch.eye(4))[picks]
    report = gradcheck(f, randn(4, requires_grad=True), 0.5, torch.tensor([0, 2]), randn(4))
    assert (list(report.checked), report.fixed) == (["x", "w"], ["scale", "picks", "c"])
    assert w.grad is None


def test_a_function_that_only_runs_in_float32():
    def narrow(rule):
        return lambda x: square(rule)(x @ torch.ones(3, 2, dtype=torch.float32)).sin()

    assert "does not run in float64" in str(gradcheck(narrow(lambda g, x: 2 * g * x), randn(2, 3)))
    failure(narrow(lambda g, x: 2.1 * g * x), randn(2, 3))


def test_second_derivatives():
    assert gradcheck(lambda x, w: torch.tanh(x @ w), randn(2, 3), randn(3), order=2)
    assert "second derivative" in str(failure(square(lambda g, x: 2 * g * x.detach()), randn(3), order=2))


def test_a_hand_written_gradient_gets_torch_tensors():
    forward = lambda x: (x.sin(), x)
    assert gradcheck(forward, randn(4), backward=lambda dout, x: dout * x.cos())
    assert "wrong sign" in failure(torch.cos, randn(4), grad=torch.sin).cause


def test_randomness_from_elsewhere_is_inconclusive():
    rng = np.random.default_rng(0)
    with pytest.raises(GradcheckInconclusive, match="random"):
        gradcheck(lambda x: x * rng.random(), randn(3))


def test_a_torch_function_of_numpy_arguments_is_refused():
    with pytest.raises(TypeError, match="pass the point as"):
        gradcheck(lambda x: torch.tensor(x.tolist()).sin(), np.ones(3))


def test_neither_framework_is_imported_for_a_check_of_ours():
    code = "import sys, autograd; autograd.gradcheck(abs, 1.0); assert not {'torch', 'jax'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_backward_of_the_wrong_shape_and_a_complex_result():
    error = failure(square(lambda g, x: (2 * g * x).T), randn(2, 3))
    assert (error.operation, error.cause) == ("Square", "a transpose")
    with pytest.raises(TypeError, match="complex"):
        gradcheck(torch.fft.fft, randn(4))
