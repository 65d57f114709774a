"""`gradcheck` on JAX's own gradients."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autograd import GradcheckError, gradcheck

X = jnp.asarray(np.random.default_rng(0).normal(size=(2, 3)), jnp.float32)


def with_vjp(factor):
    @jax.custom_vjp
    def cube(x):
        return x**3

    cube.defvjp(lambda x: (x**3, x), lambda x, g: (factor * g * x**2,))
    return cube


def with_jvp(factor):
    @jax.custom_jvp
    def cube(x):
        return x**3

    cube.defjvps(lambda t, out, x: factor * t * x**2)
    return cube


def failure(f, *args, **options):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(f, *args, **options)
    return caught.value


@pytest.mark.parametrize("custom", [with_vjp, with_jvp])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_a_custom_rule_is_checked_in_float64_and_picked_out(custom, wrap):
    composed = lambda cube: wrap(lambda x, b: jnp.sum(jax.nn.relu(jnp.sin(cube(x)) + x) * b))
    assert gradcheck(composed(custom(3)), X, X[0]).resolution < 1e-4
    error = failure(composed(custom(3.0003)), X, X[0])
    assert (error.arguments, error.operation) == (("x",), "cube")
    assert "1.0001 times" in error.cause
    assert jnp.ones(1).dtype == jnp.float32


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    w: jax.Array


def test_pytrees_keys_and_settings():
    def loss(params, key, labels, rate):
        kept = jax.random.bernoulli(key, 1 - rate, (2, 3))
        return {"loss": (params["layer"].w * kept + params["b"])[:, labels].sum()}

    report = gradcheck(loss, {"layer": Layer(X), "b": X[0]}, jax.random.key(0), jnp.array([0, 2]), 0.2)
    assert list(report.checked) == ["params['b']", "params['layer'].w"]
    assert report.fixed == ["key", "labels", "rate"]


def test_a_function_that_only_runs_in_float32():
    def total(cube):
        return jax.jit(lambda x: jax.lax.scan(lambda c, v: (c + cube(v), None), jnp.float32(0), x)[0])

    assert "does not run in float64" in str(gradcheck(total(with_vjp(3)), X[0]))
    failure(total(with_vjp(3.3)), X[0])


def test_a_cut_graph_and_a_nan_fail():
    assert "all zeros" in failure(jax.lax.stop_gradient, X).cause
    assert "NaN" in failure(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0.0), X).cause


def test_second_derivatives_and_a_gradient_by_hand():
    assert gradcheck(with_jvp(3), X[0], order=2)
    f = lambda x: jnp.sum(jnp.sin(x))
    assert gradcheck(f, X, grad=jax.grad(f))
    failure(f, X, grad=lambda x: 1.0001 * jax.grad(f)(x))


def test_a_jax_function_of_numpy_arguments_is_refused():
    with pytest.raises(TypeError, match="pass the point as"):
        gradcheck(lambda x: jnp.sin(x), np.ones(3))


def test_a_rule_of_the_wrong_shape():
    double = jax.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g.T,))
    assert failure(double, X).cause == "a transpose"
