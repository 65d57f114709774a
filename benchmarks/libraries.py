"""What whole_programs.py needs of each engine, written as its own users would write it."""

from types import SimpleNamespace

import numpy as np


def loop(stack):
    """`scan` as a plain Python loop."""

    def scan(step, carry, xs=None, length=None):
        ys = []
        for x in [None] * length if xs is None else xs:
            carry, y = step(carry, x)
            ys.append(y)
        return carry, None if ys[0] is None else stack(ys)

    return scan


def chainrule(compiled=False):
    import autograd
    import nn

    wrap = autograd.jit if compiled else lambda f: f
    return SimpleNamespace(
        xp=np,
        array=lambda x: x,
        numpy=np.asarray,
        prepare=wrap,
        value_and_grad=autograd.value_and_grad,
        grad=autograd.grad,
        hessian=autograd.hessian,
        vmap=autograd.vmap,
        scan=autograd.scan,
        loop=loop(np.stack),
        logsumexp=lambda x, axis: np.logaddexp.reduce(x, axis),
        minimum=np.min,
        sigmoid=nn.sigmoid,
        relu=nn.relu,
        gelu=lambda x: nn.gelu(x, approximate="tanh"),
        layer_norm=lambda x, w, b: nn.layer_norm(x, w.shape, w, b),
        attention=lambda q, k, v: nn.scaled_dot_product_attention(q, k, v, is_causal=True),
        conv=lambda x, w, b, stride=1: nn.conv2d(x, w, b, stride, w.shape[-1] // 2),
        pool=lambda x, size=2: nn.max_pool2d(x, size, 2, size % 2),
        cross_entropy=nn.cross_entropy,
        name="chainrule",
    )


def jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def prepare(f):
        compiled = jax.jit(f)
        return lambda *args: jax.block_until_ready(compiled(*args))

    def layer_norm(x, w, b):
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * w + b

    def attention(q, k, v):
        scores = q @ k.mT / q.shape[-1] ** 0.5
        return jax.nn.softmax(jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf)) @ v

    def conv(x, w, b, stride=1):
        return jax.lax.conv(x, w, (stride, stride), [(w.shape[-1] // 2,) * 2] * 2) + b[:, None, None]

    def pool(x, size=2):
        padding = [(0, 0)] * 2 + [(size % 2,) * 2] * 2
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, size, size), (1, 1, 2, 2), padding)

    return SimpleNamespace(
        xp=jnp,
        array=jnp.asarray,
        numpy=np.asarray,
        prepare=prepare,
        value_and_grad=jax.value_and_grad,
        grad=jax.grad,
        hessian=jax.hessian,
        vmap=jax.vmap,
        scan=jax.lax.scan,
        loop=jax.lax.scan,
        logsumexp=jax.nn.logsumexp,
        minimum=jnp.min,
        sigmoid=jax.nn.sigmoid,
        relu=jax.nn.relu,
        gelu=jax.nn.gelu,
        layer_norm=layer_norm,
        attention=attention,
        conv=conv,
        pool=pool,
        cross_entropy=lambda z, y: -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).mean(),
        name="jax",
    )


def torch():
    import torch
    import torch.nn.functional as F

    def value_and_grad(f):
        def both(params, *data):
            params = [p.detach().requires_grad_() for p in params]
            value = f(params, *data)
            return value.detach(), torch.autograd.grad(value, params)

        return both

    return SimpleNamespace(
        xp=torch,
        array=torch.tensor,
        numpy=lambda x: x.detach().numpy(),
        prepare=lambda f: f,
        value_and_grad=value_and_grad,
        grad=torch.func.grad,
        hessian=torch.func.hessian,
        vmap=torch.func.vmap,
        scan=loop(torch.stack),
        loop=loop(torch.stack),
        logsumexp=torch.logsumexp,
        minimum=lambda x, axis: x.min(axis).values,
        sigmoid=torch.sigmoid,
        relu=torch.relu,
        gelu=lambda x: F.gelu(x, approximate="tanh"),
        layer_norm=lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        attention=lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        conv=lambda x, w, b, stride=1: F.conv2d(x, w, b, stride, w.shape[-1] // 2),
        pool=lambda x, size=2: F.max_pool2d(x, size, 2, size % 2),
        cross_entropy=F.cross_entropy,
        name="torch",
    )


def lstm_layer(name, weights):
    """The engine's own layer, with these weights."""
    sizes = weights[0].shape[1], weights[1].shape[1]
    if name == "torch":
        import torch

        layer, weights = torch.nn.LSTM(*sizes), map(torch.tensor, weights)
    else:
        import nn

        layer = nn.LSTM(*sizes, dtype=np.float32)
    for parameter, values in zip(layer.parameters(), weights):
        parameter.data = values
    return layer


LIBRARIES = {
    "chainrule": chainrule,
    "chainrule jit": lambda: chainrule(True),
    "jax.jit": jax,
    "PyTorch": torch,
}
