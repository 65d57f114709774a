"""Saving, colours and bad arguments."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from autograd import draw, jit
from autograd.pictures.palette import DARK, LIGHT
from tests.pictures.reader import T, network, neuron


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("g.svg", b"<svg"),
        ("g.PNG", b"\x89PNG"),
        ("g.pdf", b"%PDF"),
        ("g.dot", b"digraph"),
        ("new/folder/g.html", b"<!doctype html>"),
    ],
)
def test_save_goes_by_the_suffix(tmp_path, name, start):
    assert draw(*neuron()).save(str(tmp_path / name)).read_bytes().startswith(start)


def test_an_unknown_suffix_is_refused_and_nothing_is_lost(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot, \.html"):
        draw(*neuron()).save(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_another_process_with_no_dot_program_silently_draws_the_same_bytes():
    code = (
        "import sys; from autograd import draw; from tests.pictures.reader import network;"
        "sys.stdout.buffer.write(draw(*network([3, 4, 4, 1]), backward=True).svg.encode())"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PATH": "", "PYTHONHASHSEED": "123"},
        capture_output=True,
        check=True,
    )
    assert done.stdout == draw(*network([3, 4, 4, 1]), backward=True).svg.encode()
    assert done.stderr == b""


def test_threads_can_draw_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: draw(*neuron()).svg, range(8)))) == 1


def test_drawing_inside_a_compiled_function_is_refused():
    with pytest.raises(RuntimeError, match="outside the function"):
        jit(lambda x: draw(T(2.0) * x))(1.0)


def test_jupyter_gets_the_svg():
    picture = draw(*neuron())
    assert picture._repr_svg_() == picture.svg


def test_themes():
    auto, light, dark = (draw(*neuron(), theme=theme).svg for theme in ("auto", "light", "dark"))
    assert LIGHT["page"] in auto and DARK["page"] in auto
    assert LIGHT["page"] in light and DARK["page"] not in light
    assert DARK["page"] in dark and LIGHT["page"] not in dark
    assert len(set(LIGHT.values())) == len(LIGHT)  # "auto" finds each role by its light colour


def luminance(colour):
    rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
    return np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("colours", [LIGHT, DARK])
def test_all_text_has_the_contrast_that_wcag_asks_for(colours):
    cards = ["page", "box", "parameter", "data", "intermediate", "layer", "fold"]
    pairs = [(ink, fill) for ink in ("text", "muted", "gradient") for fill in cards]
    pairs += [("operation text", "operation"), ("gradient", "derivative"), ("layer edge", "box")]
    pairs += [("flag text", "fault"), ("flag text", "vanishing")]
    for pair in pairs:
        darker, lighter = sorted(luminance(colours[role]) + 0.05 for role in pair)
        assert lighter / darker >= 4.5, pair


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"t": np.ones(2)}, TypeError, "expected a Tensor"),
        ({"t": [T(1.0), 2.0]}, TypeError, r"not float at \[1\]"),
        ({"t": {}}, ValueError, "empty"),
        ({"names": ["w"]}, TypeError, "locals"),
        ({"depth": -1}, ValueError, "depth"),
        ({"max_steps": 2.5}, ValueError, "max_steps must be a whole number"),
        ({"width": "wide"}, ValueError, "width"),
        ({"theme": "blue"}, ValueError, "theme"),
        ({"vanishing": float("nan")}, ValueError, "vanishing"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        draw(**{"t": T(1.0), **options})
