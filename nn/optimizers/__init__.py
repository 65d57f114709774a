"""Optimizers, and the clipping of gradients."""

from .base import Optimizer, Rate
from .base import _Schedule as _Schedule  # pickles of version 0.1 look for it here
from .clipping import clip_grad_norm_
from .rules import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "Rate", "clip_grad_norm_"]
