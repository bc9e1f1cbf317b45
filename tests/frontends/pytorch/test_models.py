"""Layers and idioms that the op database lacks, at other sizes than those they were traced at."""

import math

import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.nn import functional

from tests.support.pytorch.programs import check, noise, op_names

IMAGES = noise(2, 4, 12, 10), noise(3, 4, 15, 13)
TOKENS = noise(2, 5, 8), noise(3, 7, 8)
ON_IMAGES = {
    "flatten": lambda x: x.flatten(1).view(x.shape[0], 2, -1),
    "same padding": lambda x: functional.conv2d(x, torch.ones(2, 4, 2, 3), padding="same"),
    "nearest": lambda x: functional.interpolate(x, scale_factor=2),
    "nearest uneven": lambda x: functional.interpolate(x, scale_factor=1.7),
    "bilinear uneven": lambda x: functional.interpolate(x, scale_factor=0.6, mode="bilinear"),
    "bicubic": lambda x: functional.interpolate(x, (x.shape[2] + 3, 7), mode="bicubic", antialias=True),
    "adaptive": lambda x: (functional.adaptive_avg_pool2d(x, (3, 4)), functional.adaptive_max_pool2d(x, (2, 3), True)),
    "pool": lambda x: functional.max_pool2d(x, 3, 2, 1, return_indices=True),
    "pad": lambda x: functional.pad(x, (0, -x.shape[3] % 8, 1, 2), "reflect"),
    "shuffle": lambda x: functional.pixel_shuffle(x, 2),
    "patches": lambda x: functional.fold(functional.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1),
    "group norm": lambda x: functional.group_norm(x, 2),
    "roll": lambda x: x.roll((1, -2), (2, 3)),
    "scale by size": lambda x: x * x.shape[2] ** -0.5 / (x.shape[3] / 2) + max(x.shape[2] - 20, 1),
    "by data": lambda x: (x[x > 1], x.nonzero(), x * x.max().item()),
    "nan": lambda x: (x.log().argmax(1), x.log().min(2), x.log().sign(), x.log().sort(3)[0], x.log().cummax(2)),
    "promotion": lambda x: (
        x.int() > 0.5,
        x.int() * x[0, 0, 0, 0].double(),
        x.half() * x[0, 0, 0, 0],
        (x > 0) + (x < 1),
    ),
    "spectrum": lambda x: torch.stft(x.flatten(1), 16, 4, window=torch.hann_window(16), return_complex=True).abs(),
}


@pytest.mark.parametrize("program", ON_IMAGES.values(), ids=ON_IMAGES)
def test_on_images(program):
    check(lambda x: torch.utils._pytree.tree_leaves(program(x)), IMAGES[0], tried=IMAGES[1:], tolerance=1e-3)


@pytest.mark.parametrize("aligned", [False, True])
def test_an_affine_grid(aligned):
    check(lambda theta: functional.affine_grid(theta, [2, 1, 4, 5], aligned), noise(2, 2, 3))


def test_signals():
    def program(x):
        window = torch.hamming_window(12)
        spectrum = torch.stft(x, 16, 4, 12, window, normalized=True, return_complex=True)
        windows = torch.blackman_window(7, False), torch.bartlett_window(6), torch.hann_window(1)
        frequencies = torch.fft.fftfreq(5, 0.5), torch.fft.rfftfreq(6)
        return torch.istft(spectrum * 2, 16, 4, 12, window, normalized=True, length=38), *windows, *frequencies

    check(program, noise(2, 40))


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True),
        lambda: nn.GRU(8, 3, 2, bidirectional=True),
        lambda: nn.RNN(8, 3, nonlinearity="relu", bias=False),
    ],
)
def test_recurrent_layers(layer):
    torch.manual_seed(0)
    assert {"lstm", "gru", "rnn"} & set(op_names(check(layer().eval(), TOKENS[0])))


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_recurrent_cells(cell):
    torch.manual_seed(0)
    check(cell(8, 3), noise(2, 8), tried=[noise(4, 8)])


@pytest.mark.parametrize("core", [False, True])
def test_a_transformer(core):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True).eval()
    module = check(layer, TOKENS[0], tried=TOKENS[1:], core=core)
    assert {"attention", "layer_norm", "gelu"} <= set(op_names(module))


def test_a_query_that_sees_no_key_gives_zeros():
    def program(x):
        sees = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril(-1)
        additive = torch.zeros(sees.shape).masked_fill(~sees, -math.inf)
        attend = functional.scaled_dot_product_attention
        return attend(x, x, x, sees), attend(x, x, x, additive), attend(x, x.flip(0), x @ x.mT, sees)

    check(program, TOKENS[0], tried=TOKENS[1:])


def test_a_nan_in_a_masked_query_shows():
    query, keys, sees = noise(2, 3, 4), noise(2, 5, 4), torch.ones(3, 5, dtype=torch.bool).tril(-1)
    query[1, 2, 0] = math.nan
    check(functional.scaled_dot_product_attention, query, keys, keys.flip(0), sees)


def test_grouped_causal_attention():
    def program(x):
        return functional.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)

    check(program, IMAGES[0], tried=IMAGES[1:])


def test_experts():
    def program(x, weights):
        return torch._grouped_mm(x, weights.mT, torch.tensor([2, 2, 5], dtype=torch.int32))

    check(program, noise(5, 8).bfloat16(), noise(3, 8, 8).bfloat16(), tolerance=8e-3)


def test_the_default_epsilon_of_a_half_precision_norm():
    check(lambda x: functional.rms_norm(x, [4]), (noise(2, 4) / 100).half(), tolerance=2e-3)


def test_cond():
    def program(x):
        return torch.cond(x.sum() > 0, lambda y: (y.cos(), y + x), lambda y: (y.sin(), y * x.shape[0]), (x * 2,))

    assert "if" in op_names(check(program, noise(3, 2).abs(), tried=[-noise(4, 2).abs()]))


def test_while_loop():
    def program(x):
        return while_loop(lambda n, y: y.sum() < 100, lambda n, y: (n + 1, y * 2 + x), (torch.tensor(0), x.clone()))

    assert "while" in op_names(check(program, noise(3, 2).abs(), tried=[noise(9, 2).abs()]))


def test_scan_and_map():
    def program(x):
        return *scan(lambda total, row: (total + row, total * row), torch.ones(2), x), map_rows(torch.cos, x)

    check(program, noise(3, 2))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-2), (torch.bfloat16, 8e-2)])
def test_half_precision_weights(dtype, tolerance):
    """The tolerance is ten roundings, which irc spares the values between the layers."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 2)).to(dtype)
    check(model, TOKENS[0].to(dtype), tolerance=tolerance)


def test_large_bfloat16_weights_stay_packed():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(300, 128), nn.Linear(128, 300, bias=False)).bfloat16()
    model[1].weight = model[0].weight
    module = check(model, torch.tensor([[1, 299, 0]]), tolerance=8e-3)
    assert str(module).count("constant uint16[300, 128]") == 1


def test_an_explicit_conversion_rounds():
    check(
        lambda x: (x.bfloat16().float(), x.half().float(), torch.full((2,), 0.1).half() == 0.1), noise(9), tolerance=0
    )


def test_tied_weights_are_stored_once():
    model = nn.Sequential(
        nn.Embedding(9, 4), nn.Linear(4, 9, bias=False), nn.utils.parametrizations.weight_norm(nn.Linear(9, 2))
    )
    model[1].weight = model[0].weight
    check(model, torch.tensor([[1, 8, 0]]))


@pytest.mark.parametrize(
    "settings",
    [
        {
            "stride": [2, 1],
            "padding": [1, 0],
            "dilation": [1, 2],
            "transposed": False,
            "output_padding": [0, 0],
            "groups": 2,
        },
        {
            "stride": [2, 3],
            "padding": [1, 0],
            "dilation": [2, 1],
            "transposed": True,
            "output_padding": [1, 2],
            "groups": 2,
        },
    ],
)
def test_the_gradient_of_a_convolution(settings):
    def program(x, weight):
        y = torch.ops.aten.convolution(x, weight, None, **settings)
        return torch.ops.aten.convolution_backward(y, x, weight, [4], **settings, output_mask=[True] * 3)

    check(program, IMAGES[0], noise(4, 2, 3, 2), tolerance=1e-3)


def test_the_other_gradients_of_core_aten():
    aten, wanted = torch.ops.aten, [True] * 3

    def program(x, weight):
        _, *statistics = aten.native_layer_norm(x, [10], x[0, 0, 0], x[0, 0, 1], 1e-5)
        yield aten.native_layer_norm_backward(x.cos(), x, [10], *statistics, x[0, 0, 0], x[0, 0, 1], wanted)
        _, *statistics = aten.native_group_norm(x, weight, weight, 2, 4, 120, 2, 1e-5)
        yield aten.native_group_norm_backward(x.cos(), x, *statistics, weight, 2, 4, 120, 2, wanted)
        for settings in ([3, 2], [2, 2], [1, 1], True, False, None), ([3, 3], [2, 2], [1, 0], True, True, None):
            yield aten.avg_pool2d_backward(aten.avg_pool2d(x, *settings), x, *settings)
        yield aten._adaptive_avg_pool2d_backward(x[..., :5, :3].contiguous(), x)
        yield aten.embedding_dense_backward(x[0, 0], (x[0, 0, :, 0].abs() * 2).long(), 9, 1, True)

    check(lambda *inputs: list(program(*inputs)), IMAGES[0], noise(4), tolerance=1e-3)
