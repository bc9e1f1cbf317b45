"""The page of `inspect --html`, in headless Chromium."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.cli import models
from tests.frontends.onnx.models import parse

pytest.importorskip("igraph")
FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())


@pytest.fixture
def open_page(irc_command, browser):
    """Opens a model's page offline. It may log no error and ask for nothing but itself."""
    page, trouble = browser.new_page(offline=True, viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("/page.html") or trouble.append(request.url))

    def visit(model):
        irc_command("inspect", model, "--html", "page.html", "--target", "ir")
        page.goto(Path("page.html").resolve().as_uri())
        return page

    yield visit
    page.close()
    assert trouble == []


def view(page):
    return [float(n) for n in re.findall(r"-?[\d.]+(?:e-?\d+)?", page.get_attribute("#scene", "transform"))]


def test_stages_details_and_passes(open_page):
    page = open_page("model.pb")
    assert page.locator(".node").count() == 41
    page.click("button[value=Optimised]")
    assert page.locator(".node").count() == 10
    page.locator(".node", has_text="conv").first.click()
    assert "digits/conv1/convolution" in page.inner_text("#details")
    page.click("#details .link >> text=digits/conv1/convolution")
    assert "padding = SAME" in page.inner_text("#details")
    page.click("summary >> text=fold-affine")
    assert re.search(r"removed .*mul", page.inner_text("details[open]"))


def test_pan_zoom_and_search_at_two_thousand_nodes(open_page):
    block = "a{0} = Sin(h{0}) b{0} = Cos(h{0}) c{0} = Mul(a{0}, b{0}) h{1} = Add(c{0}, {2})"
    steps = " ".join(block.format(i, i + 1, f"h{i}" if i % 50 else "h0") for i in range(500))
    page = open_page(models.write_onnx(f"g (float[2] h0) => (float[2] h500) {{ {steps} }}"))
    places = page.evaluate("data.graphs.Source.nodes.map(node => node.at)")
    assert page.locator(".node").count() == len({(round(x / 168), y) for x, y in places}) == 2001

    x, y, scale = view(page)
    page.mouse.move(50, 300), page.mouse.down(), page.mouse.move(150, 350), page.mouse.up()
    assert view(page) == pytest.approx([x + 100, y + 50, scale])
    page.click("#zoom-in")
    assert view(page)[2] > scale

    page.fill("#search", "C41")
    assert page.inner_text("#matches") == "1 of 11"
    page.press("#search", "Enter")
    assert page.inner_text("#details h2") == "c410"
    box = page.locator(".node.selected").bounding_box()
    assert 0 < box["x"] < 900 and 50 < box["y"] < 850 and box["width"] > 100


def test_names_stay_text_and_unsupported_nodes_are_marked(open_page):
    name = "</script><img src=x onerror=alert(1)><!-- \"'\n $script"
    model = parse("g (float[2] x) => (float[2] y) { y = Nope(x) }")
    model.graph.node[0].name = name
    Path("<i>m.onnx").write_bytes(model.SerializeToString())
    page = open_page("<i>m.onnx")
    page.click(".node.unsupported")
    assert page.text_content("#details h2") == name
    assert page.locator("img, i").count() == 0


def test_without_the_layout_library(irc_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "igraph", None)
    assert 'pip install ".[html]"' in irc_command("inspect", "model.pb", "--html", "page.html", status=1).stderr
