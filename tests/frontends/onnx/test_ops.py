"""What the node suite leaves out: old opsets, dynamic sizes and empty tensors, against ONNX Runtime."""

import numpy as np
import pytest

import irc
from irc.runtime import run
from tests.support.kernels import normal
from tests.support.onnx.families import Fed, check_node
from tests.support.onnx.models import check, floats, parse, save

SHAPES = [(2, 4, 5, 6), (1, 4, 7, 4)]
CONSTANTS = {
    "w": floats(4, 2, 3, 3),
    "square": floats(4, 4, 2, 2),
    "c": np.abs(floats(4)),
    "half": np.float32(0.5),
    "up": np.array([0, 0, 2, -1, 0, 0, -1, 3]),
    "pair": np.array([1, 2]),
    "far": np.array([-100]),
    "farther": np.array([-200]),
    "largest": np.array([2**63 - 1]),
    "last": np.array([-1]),
    "keep": np.array([0, 0, -1]),
    "two": np.array([2]),
}
BODIES = [
    (7, "y = Softmax(x)"),
    (11, "y = LogSoftmax<axis=2>(x)"),
    (11, "y = Hardmax<axis=-2>(x)"),
    (13, "y = Softmax<axis=1>(x)"),
    (7, "y = Clip<min=-0.5>(x)"),
    (11, "y = Clip(x, , half)"),
    (7, "y = Slice<starts=[1,-3], ends=[1000,-1], axes=[2,3]>(x)"),
    (13, "y = Slice(x, far, farther, last, last)"),
    (13, "y = Slice(x, two, largest, last, last)"),
    (7, "y = Pad<pads=[0,0,1,2,0,0,3,0], value=1.5>(x)"),
    (7, 'y = Pad<pads=[0,0,1,2,0,0,3,0], mode="reflect">(x)'),
    (11, "y = Pad(x, up, half)"),
    (18, "y = Pad(x, pair, half, last)"),
    (7, "u = Unsqueeze<axes=[0,3]>(x) y = Squeeze<axes=[3]>(u)"),
    (7, "a, y = Split<axis=1, split=[1,3]>(x)"),
    (7, "y, a = Split<axis=3>(x)"),
    (18, "a, y = Split<axis=2, num_outputs=2>(x)"),
    (7, "a, y = TopK<k=2, axis=2>(x)"),
    (11, "y, a = TopK<largest=0>(x, two)"),
    (7, "y = ReduceL2<axes=[1,-1], keepdims=0>(x)"),
    (7, "y = ReduceLogSumExp<axes=[2]>(x)"),
    (7, "y = ReduceSumSquare(x)"),
    (7, "y, mask = Dropout<ratio=0.3>(x)"),
    (7, "y = Selu(x)"),
    (7, "y = Softsign(x)"),
    (9, "y = Shrink<bias=0.2>(x)"),
    (9, "y = MeanVarianceNormalization(x)"),
    (10, "y = ThresholdedRelu<alpha=0.3>(x)"),
    (12, "y = Celu<alpha=2.0>(x)"),
    (7, "y = BatchNormalization<epsilon=0.1>(x, c, c, c, c)"),
    (7, "y = InstanceNormalization(x, c, c)"),
    (21, "y = GroupNormalization<num_groups=2>(x, c, c)"),
    (7, "y = LRN<size=3, alpha=0.5>(x)"),
    (7, "y = LpNormalization<p=1, axis=1>(x)"),
    (7, "y = Flatten<axis=3>(x)"),
    (7, "y = Reshape(x, keep)"),
    (15, "y = Shape<start=-3, end=3>(x)"),
    (7, 'y = Conv<group=2, strides=[2,2], auto_pad="SAME_LOWER">(x, w, c)'),
    (11, 'y = ConvTranspose<group=2, strides=[2,2], auto_pad="SAME_UPPER">(x, w)'),
    (11, "y = ConvTranspose<strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>(x, square, c)"),
    (7, 'y = AveragePool<kernel_shape=[3,2], strides=[2,2], auto_pad="SAME_UPPER">(x)'),
    (19, "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x)"),
    (18, "y = LpPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1, p=3>(x)"),
    (12, "a, y = MaxPool<kernel_shape=[3,2], strides=[2,1], pads=[1,1,1,0], dilations=[1,2], ceil_mode=1>(x)"),
    (12, "a, y = MaxPool<kernel_shape=[2,2], storage_order=1>(x)"),
    (11, "a, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) s = Shape(x) "
         "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(a, i, s)"),
    (11, 'y = DepthToSpace<blocksize=2, mode="CRD">(x)'),
    (12, 'y = Einsum<equation="...ij, ...kj">(x, x)'),
    (10, "y = IsInf<detect_positive=0, detect_negative=0>(x)"),
    (14, "y = Trilu<upper=0>(x)"),
    (11, "s = SplitToSequence<axis=2>(x) e = SequenceErase(s) y = ConcatFromSequence<axis=-1, new_axis=1>(e)"),
    (9, "p = Greater(x, half) y = NonZero(p)"),
]  # fmt: skip


@pytest.mark.parametrize(("opset", "body"), BODIES)
def test_op_with_dynamic_sizes(tmp_path, opset, body):
    model = parse(f"g (float[n,4,h,v] x) => (y) {{ {body} }}", opset, **CONSTANTS)
    check(tmp_path, model, *({"x": floats(*shape)} for shape in SHAPES))


@pytest.mark.parametrize(
    "body",
    [
        "y = Flatten(x)",
        "y = Softmax(x)",
        "y = Conv<group=2>(x, w)",
        "y = MaxPool<kernel_shape=[2,2]>(x)",
        "y = ReduceSum<axes=[0]>(x)",
        "y = Concat<axis=0>(x, x)",
        "y = NonZero(x)",
    ],
)
def test_empty_batch(tmp_path, body):
    model = parse(f"g (float[n,4,3,3] x) => (y) {{ {body} }}", 11, **CONSTANTS)
    check(tmp_path, model, {"x": floats(0, 4, 3, 3)}, {"x": floats(2, 4, 3, 3)})


def test_reshape_works_out_a_size_beside_an_empty_batch(tmp_path):
    module = irc.load(save(tmp_path, parse("g (float[n,4,3,3] x) => (y) { y = Reshape(x, keep) }", **CONSTANTS)))
    assert run(module, {"x": floats(0, 4, 3, 3)})["y"].shape == (0, 4, 9)


def test_a_zero_fed_to_reshape_copies_the_size(tmp_path):
    model = parse("g (float[n,6] x, int64[3] s) => (y) { y = Reshape(x, s) }")
    check(tmp_path, model, *({"x": floats(4, 6), "s": np.array(s)} for s in ([0, 2, -1], [2, 0, 2], [1, 1, 24])))


def test_batch_normalization_with_statistics_per_position(tmp_path):
    model = parse(
        "g (float[n,2,3] x) => (y) { y = BatchNormalization<spatial=0>(x, p, p, p, p) }", 7, p=np.abs(floats(2, 3))
    )
    check(tmp_path, model, {"x": floats(4, 2, 3)})


def test_integer_division_rounds_toward_zero(tmp_path):
    model = parse("g (int64[4] a, int64[4] b) => (y) { y = Div(a, b) }")
    check(tmp_path, model, {"a": np.array([7, -7, 7, -7]), "b": np.array([2, 2, -2, -2])})


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_weighted_n_grams(tmp_path, mode):
    attributes = "min_gram_length=1, max_gram_length=2, max_skip_count=1, ngram_counts=[0,2], ngram_indexes=[3,0,2,1]"
    attributes += f', pool_int64s=[1,2,1,2,2,2], weights=[0.5,2.0,3.0,4.0], mode="{mode}"'
    model = parse(f"g (int64[n,m] x) => (y) {{ y = TfIdfVectorizer<{attributes}>(x) }}")
    check(tmp_path, model, {"x": np.array([[1, 2, 2, 3, 2], [2, 1, 1, 2, 0]])}, {"x": np.array([[2]])})


@pytest.mark.parametrize("options", [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}])
def test_unique(options):
    check_node("Unique", [Fed(np.int64(normal(9, 2) > 0)[:, [0, 1, 0]], "n")], 11, outputs=4, **options)


def test_det():
    check_node("Det", [Fed(normal(3, 4, 4), "n")], 11)


@pytest.mark.parametrize(("batch", "time"), [(0, 1), (1, 0)])
def test_reverse_sequence(batch, time):
    inputs = [Fed(normal(4, 4, 3), "ab"), Fed(np.int64([4, 1, 0, 3]), "n")]
    check_node("ReverseSequence", inputs, 10, batch_axis=batch, time_axis=time)
