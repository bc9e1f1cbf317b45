"""The page of `inspect --html`, in headless Chromium and Firefox."""

import pytest
from click.testing import CliRunner
from selenium.webdriver.common.keys import Keys

from irc.cli.main import main
from tests.support.inspection import browsers, networks
from tests.support.onnx.models import parse

# Boxes that overlap, edges that lead nowhere, and edges that take the long way round.
LAYOUT_FAULTS = """
const { boxes, edges, tracksUsed } = window.currentScene();
const cards = [...boxes.values()].filter(({ item }) => !item.isOpen);
cards.sort((a, b) => a.top - b.top);
let overlaps = 0;
cards.forEach((a, index) => {
  for (let b; (b = cards[++index]) && b.top < a.top + a.height; ) {
    overlaps += a.left < b.left + b.width && b.left < a.left + a.width;
  }
});
return [cards.length, overlaps, edges.filter(({ path }) => /NaN|undefined|Infinity/.test(path)).length, tracksUsed];
"""


def write_page(model, target="ir"):
    page = model.with_suffix(".html")
    result = CliRunner().invoke(main, ["inspect", str(model), "--html", str(page), "--target", target])
    assert result.exit_code == 0, result.output
    return page


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return write_page(networks.write_resnet50(tmp_path_factory.mktemp("resnet") / "resnet.onnx"))


@pytest.fixture(scope="module")
def silero(tmp_path_factory):
    return write_page(networks.fetch_silero_vad(tmp_path_factory.mktemp("silero")))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Four thousand nodes in scopes. Every fiftieth block also reads the input."""
    block = '["s{3}/b{0}/a"] a{0} = Sin(h{0}) ["s{3}/b{0}/b"] b{0} = Cos(h{0}) ["s{3}/b{0}/c"] c{0} = Mul(a{0}, b{0})'
    block += ' ["s{3}/sum{0}"] h{1} = Add(c{0}, {2})'
    steps = " ".join(block.format(i, i + 1, f"h{i}" if i % 50 else "h0", i // 100) for i in range(1000))
    return page_of(parse(f"g (float[2] h0) => (float[2] h1000) {{ {steps} }}"), tmp_path_factory.mktemp("large"))


def page_of(model, folder, name="m.onnx", target="ir"):
    (folder / name).write_bytes(model.SerializeToString())
    return write_page(folder / name, target)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def driver(request):
    with browsers.start(request.param) as started:
        yield started


@pytest.fixture
def user(driver):
    """The page may raise no error, and ask for nothing."""
    visitor = browsers.Visitor(driver)
    yield visitor
    assert visitor.run("return [...trouble, ...performance.getEntriesByType('resource').map(({ name }) => name)]") == []


def test_a_batch_norm_leads_to_its_convolution_and_its_pass(user, resnet):
    user.open(resnet)
    norm, convolution = "/layer2/1/bn2/BatchNormalization", "/layer2/1/conv2/Conv"
    user.search(norm)
    assert user.is_in_view(".node.selected")
    assert user.text("#fate strong") == "Absorbed into another node"

    user.click("#fate .entry button")
    assert user.text("#tabs [aria-pressed=true]").startswith("Optimised")
    assert user.text(".node.selected .title") == "conv"
    assert user.is_in_view(".node.selected")
    user.click("#panel button", convolution)
    assert (user.text("#panel h2"), user.text("#fate strong")) == (convolution, "Kept")

    user.back(), user.back()
    assert user.text("#panel h2") == norm
    user.click("#fate .by button")
    assert (user.text("#panel h2"), user.text("#panel h3")) == ("fold-affine", "53 source nodes absorbed")
    assert not user.all("#panel .entry", "Conv")


def test_a_branch_of_silero_vad_is_entered_and_left(user, silero):
    user.open(silero)
    outside = len(user.all(".node"))
    assert outside == 9 and not user.all(".node", "Conv")
    for leave in (lambda: user.click("#trail button"), lambda: user.press(Keys.ESCAPE), user.back):
        user.click(".door", "then_branch")
        assert "If_0: then_branch" in user.text("#trail")
        assert user.all(".node", "Conv") and user.is_in_view(".outer")
        leave()
        assert (len(user.all(".node")), user.text("#trail")) == (outside, "‹ Source")  # noqa: RUF001

    user.search("LSTM")
    assert user.text(".node.selected .title") == "LSTM"
    assert len(user.all("#trail button")) > 2


def test_loops_operands_and_marks(user, tmp_path):
    user.open(page_of(parse(networks.LOOP), tmp_path))
    user.search("repeat"), user.press(Keys.ENTER)
    assert len(user.all(".edge.loop")) == 2

    text = "g (float[3, 3] x) => (float y) <float k = {2}> { a = Sub(k, x)  b = Sub(a, k)  y = Det(b) }"
    user.open(page_of(parse(text), tmp_path, target="numpy,mnn"))
    assert [row.text.replace("\N{MINUS SIGN}", "-") for row in user.all(".row")] == ["2.0 - x", "a - 2.0"]
    assert (user.text(".lacking .title"), user.text(".lacking .badge")) == ("Det", "not on mnn")
    user.choose("target", "")
    assert not user.all(".lacking")


def test_search_finds_outputs_and_weights_and_puts_the_exact_match_first(user, resnet):
    user.open(resnet)
    user.search("scores")
    assert user.all("#results button", "output")
    user.search("/layer4/2/conv3.weight1")
    assert "constant" in user.text("#panel p") and user.is_in_view(".node.selected")
    user.search("add")
    assert user.text("#count") == "1 of 16"
    user.search("/Flatten_output_0")
    assert user.text("#panel h2") == "/Flatten"


def test_scopes_fold_and_take_the_colour_of_their_cost(user, resnet):
    user.open(resnet)
    user.click("#fold"), user.choose("colour", "flops")
    tints = user.run(
        "return arguments[0].map((x) => parseFloat(x.style.getPropertyValue('--tint')))", user.all(".group")
    )
    hottest = user.all(".group")[tints.index(max(tints))]
    assert hottest == user.all(".group", "layer3")[0]
    user.click(".group", "layer1")
    assert len(user.all(".frame .outline")) == 1 and user.all(".group", "12 nodes")
    user.click(".toggle", "layer1")
    assert len(user.all(".group")) == 4
    user.click("#unfold")
    assert user.run(LAYOUT_FAULTS) == [178, 0, 0, 0]


def test_keys_move_a_large_graph(user, large):
    user.open(large)
    user.click("#unfold")
    assert user.run(LAYOUT_FAULTS)[:3] == [4002, 0, 0]
    assert user.is_in_view(".node.input") and len(user.all(".node")) < 100
    x, y, scale = user.camera()
    user.press(Keys.DOWN + Keys.LEFT)
    assert user.camera() == pytest.approx([x + 90, y - 90, scale], abs=0.01)
    user.press("+")
    assert user.camera()[2] > scale
    user.search("s9/sum990")
    assert user.text("#panel h2") == "s9/sum990" and user.is_in_view(".node.selected")


def test_touch_in_a_narrow_window(user, silero):
    user.open(silero, width=500)
    x, y, scale = user.camera()
    user.touch([(60, 200), (80, 220), (100, 240)])
    assert user.camera() == pytest.approx([x + 40, y + 40, scale], abs=1)
    user.touch([(150, 300), (160, 300), (175, 300)], [(350, 300), (340, 300), (325, 300)])
    assert user.camera()[2] == pytest.approx(0.75 * scale, abs=0.02)

    user.tap(".node.control .title")
    panel, canvas = user.box("#panel"), user.box("#canvas")
    assert user.text("#panel h2") == "If_0" and user.is_in_view(".node.selected")
    assert panel["width"] == canvas["width"] and panel["top"] >= canvas["bottom"] and panel["height"] > 150
    assert user.run(
        "return [document.body, document.getElementById('panel')].every((x) => x.scrollWidth <= innerWidth)"
    )
    user.tap(".door")
    assert "then_branch" in user.text("#trail")


def test_names_stay_text_and_the_page_opens_at_an_unsupported_node(user, tmp_path):
    name = "</script><img src=x onerror=alert(1)><!-- \"'\n $script __proto__"
    chain = " ".join(f"h{i + 1} = Sin(h{i})" for i in range(40))
    model = parse(f"g (float[2] h0) => (float[2] y) {{ {chain} y = Nope(h40) }}")
    model.graph.node[-1].name = name
    user.open(page_of(model, tmp_path, "<i>m.onnx"))
    user.click(".node.unsupported")
    assert user.text("#panel h2") == name
    assert not user.all("img, i")
