"""Every public name has a docstring that serves in `help()`."""

import inspect

import pytest

import autograd
import nn
from autograd import Tensor, extend, testing
from autograd.ops import Op
from autograd.ops.spellings import ATTRIBUTES

MODULES = [autograd, extend, testing, nn]
PUBLIC = [(module, name) for module in MODULES for name in module.__all__]
PUBLIC = [(module, name) for module, name in PUBLIC if not isinstance(getattr(module, name), Op)]
PUBLIC += [(Tensor, name) for name in dir(Tensor) if name[0] != "_" and name not in (*ATTRIBUTES, "cell")]


@pytest.mark.parametrize(("holder", "name"), PUBLIC, ids=lambda x: getattr(x, "__name__", x))
def test_it_has_a_docstring(holder, name):
    x = getattr(holder, name)
    assert x.__doc__ and (inspect.isroutine(x) or x.__doc__ != type(x).__doc__)
