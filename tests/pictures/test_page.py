"""How the step-through page behaves in a browser."""

import numpy as np
import pytest

from autograd import draw
from tests.pictures.models import loop
from tests.pictures.reader import AWKWARD_NAMES, T, network, neuron


def said(page):
    return page.locator("#lines div").all_text_contents()


def lit(page):
    return set(
        page.eval_on_selector_all(".node.lit", "all => all.map(n => n.querySelector('text').textContent)")
    )


def test_buttons_and_keys_step_forward_and_then_backward(visit):
    page = visit(draw(*neuron()))
    value, gradient = (page.locator("svg text", has_text=text).first for text in ("0.4378", "grad −1.124"))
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
    assert page.is_disabled("#next")
    page.keyboard.press("ArrowLeft")
    assert said(page) == ["∂L/∂w1 = ∂L/∂t1 × x1", "= −0.5622 × 2 = −1.124"]
    assert gradient.is_visible()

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


EVERY_STEP = """() => steps.flatMap((_, i) => {
    show(i);
    const view = main.getBoundingClientRect(), lines = byId("lines");
    const outside = [...document.querySelectorAll(".node.lit")].filter((card) => {
        const box = card.getBoundingClientRect();
        return box.left < view.left || box.right > view.right
            || box.top < view.top || box.bottom > view.bottom;
    });
    const texts = [...svg.querySelectorAll("text")];
    const sizes = texts.map((t) => t.getAttribute("font-size") * t.getScreenCTM().a);
    return [
        ...outside.map((card) => `${i}: ${card.textContent} is out of view`),
        ...(Math.min(...sizes) < 10 ? [`${i}: text of ${Math.min(...sizes)} pixels`] : []),
        ...(lines.scrollHeight > lines.clientHeight ? [`${i}: the words are cut off`] : []),
    ];
})"""


@pytest.mark.parametrize(
    ("size", "options"),
    [((1280, 720), {}), ((1280, 720), {"width": None}), ((390, 750), {}), ((390, 750), {"depth": 1})],
)
def test_each_step_is_in_view_and_large_enough_to_read(visit, size, options):
    page = visit(draw(*network([4, 8, 8, 8, 3]), **options), size)
    assert page.evaluate(EVERY_STEP) == []


def test_home_goes_back_to_the_top_and_a_reload_keeps_the_place(visit):
    page = visit(draw(*network([4] * 9)))
    page.fill("#slider", "17")
    words = said(page)
    page.reload()
    assert said(page) == words
    assert page.evaluate("main.scrollTop") > 0
    page.keyboard.press("Home")
    assert page.evaluate("main.scrollTop") == 0


def test_a_card_shows_its_running_total(visit):
    x = T(3.0, "x")
    page = visit(draw((3 * x - x * 6).named("y")))
    page.fill("#slider", "7")
    assert page.locator(".parameter .total").all_text_contents() == ["so far −6"]
    page.click("#next")
    assert not page.locator(".total").count()
    assert page.locator(".parameter text", has_text="grad −3").is_visible()


def test_the_closing_step_dims_nothing_and_lists_the_gradients(visit):
    page = visit(draw(loop(300).named("h")))
    page.add_style_tag(content="* { transition: none !important }")
    page.keyboard.press("End")
    assert set(page.eval_on_selector_all(".node", "all => all.map(n => getComputedStyle(n).opacity)")) == {
        "1"
    }
    assert page.locator("#table li").inner_text().startswith("∂h/∂w = ")


def test_a_fault_shows_only_from_its_step_on(visit):
    page = visit(draw(np.sqrt(T(0.0, "x"))))
    border = "getComputedStyle(document.querySelector('.parameter > polygon')).stroke"
    page.click("#next")
    assert page.evaluate(border) == "rgb(0, 114, 178)"
    assert not page.get_by_text("infinite grad").first.is_visible()
    page.keyboard.press("End")
    assert page.evaluate(border) == "rgb(196, 0, 60)"
    assert page.get_by_text("infinite grad").first.is_visible()


def test_the_page_works_inline_in_a_notebook(visit):
    page = visit(draw(T(1.0)))
    page.set_content(draw(*neuron()).html._repr_mimebundle_()["text/html"])
    frame = page.frame_locator("iframe")
    frame.locator("#next").click()
    assert said(frame)[0] == "t1 = w1 × x1"


def test_the_picture_follows_a_dark_system_and_shrinks_to_a_narrow_window(visit):
    page = visit(draw(T(1.0)), (500, 700))
    page.set_content(draw(*network([4] * 4)).svg)
    fill = "getComputedStyle(document.querySelector('.graph > polygon')).fill"
    assert page.evaluate(fill) == "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(fill) == "rgb(13, 17, 23)"
    assert page.locator("svg").bounding_box()["width"] <= 500


@pytest.mark.parametrize("font", ["DejaVu Sans", "monospace", "serif"])
def test_text_stays_inside_its_card_in_any_font(visit, font):
    page = visit(draw(T(1.0)))
    page.set_content(
        draw(*network([3, 4, 1]), backward=True).svg + f"<style>text {{ font-family: {font} }}</style>"
    )
    spilt = """all => all.filter((text) => {
        const inner = text.getBBox(), outer = text.parentNode.firstElementChild.getBBox();
        return inner.x < outer.x || inner.x + inner.width > outer.x + outer.width;
    }).map((text) => text.textContent)"""
    assert page.eval_on_selector_all(".node:not(#legend) text", spilt) == []
