"""The step-through page: what it says, and how it behaves in a browser."""

import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import nn
from autograd import draw
from tests.pictures.reader import AWKWARD_NAMES, T, network, neuron

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE += ["--disable-background-networking", "--disable-component-update"]


def steps(*args, **options):
    frames = re.search(r'type="application/json">(.*?)</script>', draw(*args, **options).html)
    return [frame["lines"] for frame in json.loads(frames[1])]


def test_the_shares_of_a_reused_value_are_added_up():
    w = T(3.0, "w")
    assert steps((w * w).named("y"))[1:] == [
        ["y = w × w", "= 3 × 3 = 9"],
        ["∂y/∂y = 1", "The backward pass starts here."],
        ["∂y/∂w += ∂y/∂y × w", "= 1 × 3 = 3"],
        ["∂y/∂w += ∂y/∂y × w", "= 1 × 3 = 3", "Adding up its 2 paths, ∂y/∂w = 6"],
    ]


def test_arrays_get_their_rule_and_a_summary():
    X, W = np.ones((2, 3)), T(np.ones((1, 2)))
    Z = W @ X
    J = Z.sum()
    assert steps(J, locals())[-1][:2] == ["∂J/∂W = ∂J/∂Z @ X.T", "= [3, 3] (shape 1×2)"]


def test_a_saturated_sigmoid_gives_the_gradient_that_backward_finds():
    z = T(800.0, "z")
    L = nn.binary_cross_entropy(nn.sigmoid(z), 0.0).named("L")
    assert steps(L)[-1][-1].endswith("∂L/∂z = 1")


@pytest.mark.parametrize("options", [{"depth": 1}, {"max_steps": 4}])
def test_a_block_is_one_step(options):
    J, names = network([3, 4, 4, 1])
    lines = steps(J, names, **options)
    assert len(lines) < len(steps(J, names))
    assert any(first.startswith("The gradient passes back through") for first, *_ in lines)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("the step-through page needs a browser, and there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a picture's page, and checks afterwards that it raised no error and fetched nothing."""
    page, errors, fetched, file = browser.new_page(), [], set(), tmp_path / "page.html"
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: fetched.add(request.url))

    def open_page(picture):
        page.goto(picture.save(file).as_uri())
        return page

    yield open_page
    page.close()
    assert not errors
    assert fetched == {file.as_uri()}


def said(page):
    return page.locator("#lines div").all_text_contents()


def lit(page):
    return set(
        page.eval_on_selector_all(".node.lit", "all => all.map(n => n.querySelector('text').textContent)")
    )


def test_buttons_and_keys_step_forward_and_then_backward(visit):
    page = visit(draw(*neuron()))
    value, gradient = (page.locator("svg text", has_text=text) for text in ("0.4378", "grad −1.124"))
    assert page.is_disabled("#previous")
    assert not value.is_visible()

    page.click("#next")
    assert said(page) == ["t1 = w1 × x1", "= 0.5 × 2 = 1"]
    assert lit(page) == {"w1", "x1", "×", "t1"}

    for _ in range(8):
        page.keyboard.press("ArrowRight")
    assert said(page) == ["∂L/∂z = ∂L/∂a × a × (1 − a)", "= −2.284 × 0.2461 = −0.5622"]
    assert lit(page) == {"a", "σ", "g × a × (1 − a)", "z"}
    assert page.text_content("#position") == "backward pass, step 3 of 9"
    assert value.is_visible()
    assert not gradient.is_visible()

    page.keyboard.press("End")
    assert said(page) == ["∂L/∂w1 = ∂L/∂t1 × x1", "= −0.5622 × 2 = −1.124"]
    assert gradient.is_visible()
    assert page.is_disabled("#next")

    page.keyboard.press("ArrowLeft")
    page.click("#previous")
    assert page.text_content("#position") == "backward pass, step 7 of 9"
    assert not gradient.is_visible()


def test_names_stay_text_in_the_page(visit):
    y = T(0.0, "start")
    for i, name in enumerate(AWKWARD_NAMES):
        y = (y - T(1.0, name)).named(f"y{i}")
    page = visit(draw(y.named("</title><b>")))
    assert page.title() == "</title><b>, step by step"
    for name in AWKWARD_NAMES:
        page.keyboard.press("ArrowRight")
        assert said(page)[0].endswith(f" − {name}")
        assert name in lit(page)


def test_the_picture_follows_a_dark_system_and_shrinks_to_a_narrow_window(visit):
    page = visit(draw(*network([4] * 31)))
    fill = "getComputedStyle(document.querySelector('.graph > polygon')).fill"
    assert page.evaluate(fill) == "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(fill) == "rgb(13, 17, 23)"
    page.set_viewport_size({"width": 500, "height": 700})
    assert page.locator("svg").bounding_box()["width"] <= 500
