import pytest

from irc.ir import parse
from irc.testing import assert_same_values, check_pass, check_unchanged, run_pass
from tests.support.passes import graph, near_misses, rewrites

LINE = "%x: float32[n, 12, 2]"
IMAGE = "%x: float32[n, 8, 9, 2]"


@rewrites(
    image=(
        IMAGE,
        """%a = space_to_batch(%x, block=[2, 3])
           %b = conv(%a, w'3, 2, 2, 1', w'1', strides=[1, 1], pads=[[1, 0], [0, 1]])
           %y = batch_to_space(%b, block=[2, 3])""",
        "%y = conv(%x, w'3, 2, 2, 1', w'1', strides=[1, 1], dilations=[2, 3], pads=[[2, 0], [0, 3]])",
    ),
    line_run_as_an_image=(
        LINE,
        """%a = space_to_batch(%x, block=[3])
           %b = unsqueeze(%a, axes=[1])
           %c = conv(%b, w'1, 2, 2, 1', strides=[1, 1])
           %d = squeeze(%c, axes=[1])
           %y = batch_to_space(%d, block=[3])""",
        """%b = unsqueeze(%x, axes=[1])
           %c = conv(%b, w'1, 2, 2, 1', strides=[1, 1], dilations=[1, 3])
           %y = squeeze(%c, axes=[1])""",
    ),
)
def test_rewrites(before, after):
    check_pass("fold-dilation", before, after)


@near_misses(
    strided=(
        LINE,
        """%a = space_to_batch(%x, block=[2])
           %b = conv(%a, w'2, 2, 1', strides=[2])
           %y = batch_to_space(%b, block=[2])""",
    ),
    other_block=(
        IMAGE,
        """%a = space_to_batch(%x, block=[2, 3])
           %b = conv(%a, w'1, 1, 2, 1', strides=[1, 1])
           %y = batch_to_space(%b, block=[3, 2])""",
    ),
    block_over_the_channels=(
        LINE,
        """%a = space_to_batch(%x, block=[2])
           %b = conv(%a, w'1, 6, 1', strides=[1], layout="channels_first")
           %y = batch_to_space(%b, block=[2])""",
    ),
)
def test_near_misses_stay(text):
    check_unchanged("fold-dilation", text)


def test_the_pipeline_absorbs_padding_and_cropping_too():
    inputs = "%x: float32[n, 7, 2]"
    before = """%p = pad(%x, i'[[0, 0], [2, 3], [0, 0]]')
                %a = space_to_batch(%p, block=[2])
                %b = conv(%a, w'3, 2, 1', strides=[1])
                %c = batch_to_space(%b, block=[2])
                %d = slice(%c, i'[0]', i'[-1]', axes=[1], steps=[1])
                %y = add(%d, f'1')"""
    after = "%y = conv(%x, w'3, 2, 1', f'[1]', strides=[1], dilations=[2], pads=[[2, 2]])"
    check_pass("default", graph(inputs, before), graph(inputs, after))


def atrous(block, crop):
    """A dilated convolution over a dynamic length as TensorFlow writes it; `crop` ends its last slice."""
    return graph(
        "%x: float32[1, n, 2]",
        f"""%s = shape(%x)  %n = gather(%s, i'[1]')  %m = neg(%n)  %extra = mod(%m, i'{block}')
            %after = add(%extra, i'{block}')  %flat = concat(i'[0, 0, {block}]', %after, i'[0, 0]', axis=0)
            %amounts = reshape(%flat, i'[3, 2]')
            %p = pad(%x, %amounts)
            %a = space_to_batch(%p, block=[{block}])
            %b = conv(%a, w'3, 2, 1', strides=[1])
            %c = batch_to_space(%b, block=[{block}])
            %t = shape(%c)  %length = gather(%t, i'[1]')  %stop = sub(%length, {crop})
            %y = slice(%c, i'[0]', %stop, axes=[1], steps=[1])""",
    )


@pytest.mark.parametrize("block", [2, 3, 4])
def test_dynamic_length(block):
    after = f"%y = conv(%x, w'3, 2, 1', strides=[1], dilations=[{block}], pads=[[{block}, {block}]])"
    check_pass("default", atrous(block, "%extra"), graph("%x: float32[1, n, 2]", after))


@pytest.mark.parametrize("crop", ["i'1'", "%n"])
def test_crop_that_does_not_undo_the_padding_stays(crop):
    result = run_pass("default", atrous(3, crop))
    assert {"pad", "slice"} <= {node.op.name for node in result.walk()}
    assert_same_values(parse(atrous(3, crop)), result, atol=1e-5)
