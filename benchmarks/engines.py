"""Each engine's way to take one training step, written as its own users would write it.

An engine is a function of a workload. It returns `step`, which updates the weights and returns the loss.
"""

import functools

import numpy as np


def chainrule(work, compiled=False):
    import nn
    from autograd import Tensor, jit

    wrap = jit if compiled else lambda f: f
    if work.kind in ("scalars", "formula"):
        params = [Tensor(w, requires_grad=True) for w in work.weights]
        loss_of = functools.partial(work.loss, np, params)
        if work.kind == "scalars":
            loss_of = functools.partial(work.loss, params, Tensor.relu)
    else:
        widths = [work.weights[0].shape[1], *[len(b) for b in work.weights[1::2]]]
        model = nn.MLP(widths, "tanh" if work.kind == "shallow" else "relu", dtype=work.weights[0].dtype)
        params = model.parameters()
        for p, w in zip(params, work.weights):
            p.data = w
        criterion = nn.binary_cross_entropy_with_logits if work.kind == "shallow" else nn.cross_entropy
        loss_of = lambda X, y: criterion(model(X), y)
    optimizer = (nn.Adam if work.kind == "classifier" else nn.SGD)(params, work.rate)

    @wrap
    def step(*data):
        optimizer.zero_grad()
        loss = loss_of(*data)
        loss.backward()
        optimizer.step()
        return loss

    # Like the peers, the eager engine gets its data as its own tensors.
    return functools.partial(step, *[x if compiled else Tensor(x) for x in getattr(work, "data", ())])


def micrograd(work):
    import sys

    from micrograd.engine import Value

    sys.setrecursionlimit(1_000_000)
    params = [Value(w) for w in work.weights]

    def step():
        for p in params:
            p.grad = 0
        loss = work.loss(params, Value.relu)
        loss.backward()
        for p in params:
            p.data -= work.rate * p.grad
        return loss.data

    return step


def casadi(work):
    import casadi

    symbols = casadi.SX.sym("w", len(work.weights))
    loss = work.loss(casadi.vertsplit(symbols), lambda z: casadi.fmax(z, 0))
    function = casadi.Function(
        "step", [symbols], [loss, symbols - work.rate * casadi.gradient(loss, symbols)]
    )
    weights, updated, value = np.array(work.weights), np.array(work.weights), np.zeros(1)
    buffer, evaluate = function.buffer()  # its quickest way to be called
    buffer.set_arg(0, memoryview(weights))
    buffer.set_res(0, memoryview(value))
    buffer.set_res(1, memoryview(updated))

    def step(alive=(buffer, function)):
        evaluate()
        weights[:] = updated
        return value[0]

    return step


def _logits(weights, X, activation):
    for i in range(0, len(weights), 2):
        X = (activation(X) if i else X) @ weights[i].T + weights[i + 1]
    return X


def _loss(work, xp):
    """The loss as a function of (weights, *data), for an engine with NumPy's names."""
    if work.kind == "formula":
        return functools.partial(work.loss, xp)

    def shallow(weights, X, y):
        z = _logits(weights, X, xp.tanh)
        return (xp.logaddexp(0, z) - y * z).mean()

    return shallow


def torch(work, compiled=False):
    import torch
    import torch.nn.functional as F

    params = [torch.tensor(w, requires_grad=True) for w in work.weights]
    data = [torch.tensor(x) for x in work.data]

    def network(X, y):
        activation = torch.tanh if work.kind == "shallow" else torch.relu
        for i in range(0, len(params), 2):
            X = F.linear(activation(X) if i else X, params[i], params[i + 1])
        return (F.binary_cross_entropy_with_logits if work.kind == "shallow" else F.cross_entropy)(X, y)

    loss_of = functools.partial(work.loss, torch, params) if work.kind == "formula" else network
    loss_of = torch.compile(loss_of) if compiled else loss_of
    optimizer = (torch.optim.Adam if work.kind == "classifier" else torch.optim.SGD)(
        params, work.rate, fused=True
    )

    def step():
        optimizer.zero_grad()
        loss = loss_of(*data)
        loss.backward()
        optimizer.step()
        return loss

    return step


def hips(work):
    import autograd.numpy as anp
    from autograd import value_and_grad

    weights, both = [w.copy() for w in work.weights], value_and_grad(_loss(work, anp))

    def step():
        loss, grads = both(weights, *work.data)
        for w, g in zip(weights, grads):
            w -= work.rate * g
        return loss

    return step


def mygrad(work):
    import mygrad

    mygrad.turn_memory_guarding_off()
    params, loss_of = [mygrad.tensor(w) for w in work.weights], _loss(work, np)

    def step():
        loss = loss_of(params, *work.data)
        loss.backward()
        for p in params:
            p.data -= work.rate * p.grad
        return loss

    return step


def jax(work, scan=0):
    """With `scan`, one call takes that many steps, and returns all their losses."""
    import jax
    import jax.numpy as jnp

    adam = work.kind == "classifier"
    jax.config.update("jax_enable_x64", not adam)

    def cross_entropy(weights, X, y):
        log_p = jax.nn.log_softmax(_logits(weights, X, jax.nn.relu))
        return -jnp.take_along_axis(log_p, y[:, None], 1).mean()

    def update(state, *data):
        weights, means, squares, t = state
        loss, grads = jax.value_and_grad(cross_entropy if adam else _loss(work, jnp))(weights, *data)
        if adam:
            t += 1
            means = [0.9 * m + 0.1 * g for m, g in zip(means, grads)]
            squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads)]
            grads = [m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8) for m, v in zip(means, squares)]
        return ([w - work.rate * g for w, g in zip(weights, grads)], means, squares, t), loss

    def many(state, *data):
        return jax.lax.scan(lambda state, _: update(state, *data), state, length=scan)

    compiled = jax.jit(many if scan else update, donate_argnums=0)
    zeros = lambda: [jnp.zeros_like(w) for w in work.weights] if adam else None
    state = [jnp.array(w) for w in work.weights], zeros(), zeros(), jnp.zeros(()) if adam else None
    data = [jnp.array(x) for x in work.data]

    def step():
        nonlocal state
        state, loss = compiled(state, *data)
        return loss

    step.finish = lambda: jax.block_until_ready(state)
    return step


SCAN = 200
ENGINES = {
    "chainrule": chainrule,
    "chainrule jit": functools.partial(chainrule, compiled=True),
    "micrograd": micrograd,
    "CasADi": casadi,
    "PyTorch": torch,
    "torch.compile": functools.partial(torch, compiled=True),
    "HIPS autograd": hips,
    "MyGrad": mygrad,
    "jax.jit": jax,
    "lax.scan": functools.partial(jax, scan=SCAN),
}
