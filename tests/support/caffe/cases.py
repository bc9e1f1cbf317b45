"""One-layer nets. Each is held against its formula, or against OpenCV if it has none."""

import functools

import attrs
import numpy as np

from tests.support.caffe import formulas as f
from tests.support.caffe.nets import inputs, layer, noise

X, Y = noise(2, 4, 7, 6), noise(2, 4, 7, 6, seed=1)
POSITIVE = abs(X) + 0.5
TIES = np.round(X)
ROWS = noise(3, 5)
C4, D4 = noise(4), noise(4, seed=1)


@attrs.frozen
class Case:
    kind: str
    fields: str = ""
    bottoms: tuple = (X,)
    weights: tuple = ()
    formula: object = None
    """Takes the bottoms, then the weights."""
    tops: int = 1

    @property
    def feeds(self):
        return {f"x{index}": np.asarray(array, np.float32) for index, array in enumerate(self.bottoms)}

    @property
    def outputs(self):
        return [f"y{index}" for index in range(self.tops)]

    @property
    def text(self):
        declared = inputs(**{name: array.shape for name, array in self.feeds.items()})
        return declared + layer(self.kind, " ".join(self.feeds), " ".join(self.outputs), self.fields)


def case(kind, param="", fields="", *bottoms, weights=(), formula=None, tops=1):
    return Case(kind, param and f"{param}_param {{ {fields} }}", bottoms or (X,), weights, formula, tops)


def channels(vector):
    return vector[:, None, None]


ELEMENTWISE = [
    *map(case, ["AbsVal", "BNLL", "Sigmoid", "TanH", "ReLU", "Dropout"]),
    case("ReLU", "relu", "negative_slope: 0.1"),
    case("ReLU6", "", "", X * 5),
    case("ReLU6", "relu6", "negative_slope: 0.1", X * 5, formula=lambda x: np.minimum(np.maximum(x, x / 10), 6)),
    case("PReLU", weights=[C4]),
    case("PReLU", "prelu", "channel_shared: true", ROWS, weights=[0.25], formula=lambda x, a: np.maximum(x, a * x)),
    case("ELU", "elu", "alpha: 0.5", formula=lambda x: np.where(x > 0, x, np.expm1(x) / 2)),
    case("Swish", formula=lambda x: x / (1 + np.exp(-x))),
    case("Swish", "swish", "beta: 2", formula=lambda x: x / (1 + np.exp(-2 * x))),
    case("Clip", "clip", "min: -0.5 max: 1", formula=lambda x: x.clip(-0.5, 1)),
    case("Threshold", "threshold", "threshold: 1", TIES, formula=lambda x: x > 1),
    case("Power", "power", "power: 1.5 scale: 2 shift: 1", POSITIVE),
    case("Power", "power", "scale: -1"),
    case("Exp"),
    case("Exp", "exp", "base: 2 scale: 0.5 shift: 1"),
    case("Log", "", "", POSITIVE, formula=np.log),
    case("Log", "log", "base: 10 scale: 2 shift: 1", POSITIVE, formula=lambda x: np.log10(2 * x + 1)),
    case("Dropout", "dropout", "dropout_ratio: 0.25 scale_train: false", formula=lambda x: x * 0.75),
    case("Eltwise", "", "", X, Y),
    case("Eltwise", "eltwise", "coeff: 1 coeff: -2 coeff: 0.5", X, Y, POSITIVE),
    case("Eltwise", "eltwise", "operation: PROD", X, Y),
    case("Eltwise", "eltwise", "operation: 2", X, Y, TIES),
    case("Scale", "scale", "bias_term: true", weights=[C4, D4]),
    case("Scale", "scale", "axis: 0", X, noise(2, 4)),
    case("Scale", "scale", "axis: -2 num_axes: -1", weights=[noise(7, 6)], formula=np.multiply),
    case("Scale", "scale", "num_axes: 0", weights=[3.0], formula=np.multiply),
    case("Scale", "scale", "bias_term: true", X, C4, weights=[D4],
         formula=lambda x, a, b: x * channels(a) + channels(b)),
    case("Bias", weights=[C4], formula=lambda x, b: x + channels(b)),
    case("Bias", "bias", "axis: 2", X, noise(7), formula=lambda x, b: x + b[:, None]),
    case("Axpy", "", "", noise(2, 4, 1, 1), X, Y, formula=lambda a, x, y: a * x + y),
]  # fmt: skip

conv = functools.partial(case, "Convolution", "convolution")
deconv = functools.partial(case, "Deconvolution", "convolution")
dense = functools.partial(case, "InnerProduct", "inner_product")
PLAIN = "num_output: 4 bias_term: false kernel_size: 2"
LINEAR = [
    conv("num_output: 4 kernel_size: 3 pad: 1 stride: 2", weights=[noise(4, 4, 3, 3), C4]),
    conv("num_output: 4 kernel_size: 3 group: 2 dilation: 2 pad: 2", weights=[noise(4, 2, 3, 3), C4]),
    conv("num_output: 4 kernel_size: 3 kernel_size: 1 stride: 1 stride: 2", weights=[noise(4, 4, 3, 1), C4]),
    conv("num_output: 4 kernel_h: 1 kernel_w: 3 pad_h: 0 pad_w: 1 stride_h: 2 stride_w: 1",
         weights=[noise(4, 4, 1, 3), C4]),
    conv(PLAIN, noise(1, 2, 3, 4, 5), weights=[noise(4, 2, 2, 2, 2)], formula=f.correlate),
    conv(PLAIN, noise(1, 2, 5), weights=[noise(4, 2, 2)], formula=f.correlate),
    conv(PLAIN, X, Y, weights=[noise(4, 4, 2, 2)], tops=2,
         formula=lambda x, y, w: [f.correlate(x, w), f.correlate(y, w)]),
    conv(f"{PLAIN} axis: 2", np.stack([X, Y]), weights=[noise(4, 4, 2, 2)],
         formula=lambda x, w: np.stack([f.correlate(part, w) for part in x])),
    case("ConvolutionDepthwise", "convolution", PLAIN, weights=[noise(4, 1, 2, 2)], formula=f.depthwise),
    case("DepthwiseConvolution", "convolution", f"{PLAIN} group: 4", weights=[noise(4, 1, 2, 2)], formula=f.depthwise),
    deconv("num_output: 3 kernel_size: 4 stride: 2 pad: 1", weights=[noise(4, 3, 4, 4), noise(3)]),
    deconv(f"{PLAIN} group: 4 stride: 3", weights=[noise(4, 1, 2, 2)]),
    case("Im2col", "convolution", "kernel_size: 3 stride: 2 pad: 1 dilation: 2",
         formula=lambda x: f.im2col(x, 3, 2, 1, 2)),
    dense("num_output: 4", weights=[noise(4, 168), C4]),
    dense("num_output: 4 axis: 2 bias_term: false", weights=[noise(4, 42)]),
    dense("num_output: 4 transpose: true", ROWS, weights=[noise(5, 4), C4], formula=lambda x, w, b: x @ w + b),
    case("Embed", "embed", "input_dim: 3 num_output: 4", [[2, 0], [1, 2]], weights=[noise(3, 4), C4],
         formula=lambda i, w, b: w[i.astype(int)] + b),
    Case("Parameter", "parameter_param { shape { dim: 3 dim: 5 } }", (), [ROWS], lambda w: w),
]  # fmt: skip

reduction = functools.partial(case, "Reduction", "reduction")
argmax = functools.partial(case, "ArgMax", "argmax")
NORMALIZATION = [
    case("Softmax"),
    case("Softmax", "softmax", "axis: -1"),
    case("BatchNorm", "batch_norm", "eps: 0.01", weights=[C4, abs(D4), [3.0]]),
    case("BatchNorm", weights=[C4, abs(D4), [0.0]], formula=lambda x, *_: x / 1e-5**0.5),
    case("BatchNorm", "batch_norm", "use_global_stats: false", weights=[C4, abs(D4), [1.0]],
         formula=lambda x, *_: f.standardised(x, (0, 2, 3), inner=1e-5)),
    case("LRN", "lrn", "local_size: 3 alpha: 0.5 beta: 0.6"),
    case("LRN", "lrn", "local_size: 1 k: 2", formula=lambda x: x / (2 + x * x) ** 0.75),
    case("LRN", "lrn", "local_size: 3 alpha: 0.5 k: 2 norm_region: WITHIN_CHANNEL",
         formula=lambda x: x / (1 + f.pool(x * x, f.average, (3, 3), (1, 1), (1, 1)) / 2) ** 0.75),
    case("MVN"),
    case("MVN", "mvn", "normalize_variance: false"),
    case("MVN", "mvn", "across_channels: true eps: 0.5", ROWS,
         formula=lambda x: f.standardised(x, 1, outer=0.5)[..., None, None]),
    case("Normalize", "norm", "across_spatial: false channel_shared: false", weights=[C4]),
    case("Normalize", "norm", "eps: 2", weights=[3.0],
         formula=lambda x, a: a * x / np.sqrt((x * x).sum((1, 2, 3), keepdims=True) + 2)),
    reduction("", formula=np.sum),
    reduction("operation: ASUM axis: 1", formula=lambda x: abs(x).sum((1, 2, 3))),
    reduction("operation: SUMSQ axis: -1", formula=lambda x: (x * x).sum(3)),
    reduction("operation: MEAN axis: 2 coeff: 3", formula=lambda x: 3 * x.mean((2, 3))),
    argmax("axis: 1", TIES, formula=lambda x: f.ranked(x, 1, 1)),
    argmax("axis: -1 top_k: 3", TIES, formula=lambda x: f.ranked(x, 3, 3)),
    argmax("axis: 1 out_max_val: true", formula=lambda x: x.max(1, keepdims=True)),
    argmax("top_k: 2", formula=lambda x: f.ranked(x.reshape(2, 1, -1, 1), 2, 2)),
    argmax("top_k: 2 out_max_val: true", ROWS, formula=lambda x: np.stack([f.ranked(x, 1, 2), -np.sort(-x)[:, :2]], 1)),
]  # fmt: skip

pooling = functools.partial(case, "Pooling", "pooling")
POOLING = [
    pooling("pool: MAX kernel_size: 3 stride: 2"),
    pooling("pool: MAX kernel_size: 2 stride: 2 pad: 1"),
    pooling("pool: MAX kernel_size: 3 stride: 2 ceil_mode: false"),
    pooling("kernel_size: 2 stride: 2 round_mode: FLOOR",
            formula=lambda x: f.pool(x[:, :, :6], f.largest, (2, 2), (2, 2))),
    pooling("kernel_size: 7 stride: 2", formula=lambda x: x.max((2, 3), keepdims=True)),
    pooling("kernel_size: 1 stride: 2", formula=lambda x: f.pool(x, f.largest, (1, 1), (2, 2))),
    pooling("pool: AVE kernel_size: 3 stride: 2"),
    pooling("pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    pooling("pool: AVE kernel_h: 2 kernel_w: 4 stride_h: 2 stride_w: 3 pad_h: 1 pad_w: 2",
            formula=lambda x: f.pool(x, f.average, (2, 4), (2, 3), (1, 2))),
    pooling("pool: MAX global_pooling: true"),
    pooling("pool: AVE global_pooling: true"),
    pooling("pool: STOCHASTIC kernel_size: 3 stride: 2", POSITIVE,
            formula=lambda x: f.pool(x, f.self_weighted, (3, 3), (2, 2))),
    pooling("kernel_size: 3 stride: 2 pad: 1", TIES, tops=2,
            formula=lambda x: [f.pool(x, pick, (3, 3), (2, 2), (1, 1)) for pick in (f.largest, f.place_of_largest)]),
    case("SPP", "spp", "pyramid_height: 1", formula=lambda x: x.max((2, 3), keepdims=True)),
    case("SPP", "spp", "pyramid_height: 2 pool: AVE", formula=lambda x: np.hstack(
        [x.mean((2, 3)), f.pool(x, f.average, (4, 3), (4, 3), (1, 0)).reshape(2, -1)])),
]  # fmt: skip

reshape = functools.partial(case, "Reshape", "reshape")
SHAPE = [
    case("Split", tops=2, formula=lambda x: [x, x]),
    case("Concat", "", "", X, Y),
    case("Concat", "concat", "axis: -1", X, Y),
    case("Concat", "concat", "concat_dim: 0", X, Y, formula=lambda *parts: np.concatenate(parts)),
    case("Slice", tops=2, formula=lambda x: np.split(x, 2, 1)),
    case("Slice", "slice", "axis: 2 slice_point: 1 slice_point: 5", tops=3),
    case("Slice", "slice", "slice_dim: 3", tops=3, formula=lambda x: np.split(x, 3, 3)),
    case("Flatten"),
    case("Flatten", "flatten", "axis: 1 end_axis: -2"),
    reshape("shape { dim: 0 dim: -1 dim: 3 }"),
    reshape("shape { dim: 2 dim: 2 } axis: 1 num_axes: 1"),
    reshape("shape { dim: 1 } axis: -1 num_axes: 0", formula=lambda x: x[..., None]),
    case("Permute", "permute", "order: 0 order: 2 order: 3 order: 1"),
    case("Permute", "permute", "order: 2", formula=lambda x: x.transpose(2, 0, 1, 3)),
    case("ShuffleChannel", "shuffle_channel", "group: 2", noise(2, 6, 3, 2),
         formula=lambda x: x[:, [0, 3, 1, 4, 2, 5]]),
    case("Tile", "tile", "axis: 2 tiles: 3", formula=lambda x: np.concatenate([x] * 3, 2)),
    case("Crop", "crop", "axis: 2 offset: 1 offset: 2", X, noise(2, 4, 3, 4)),
    case("Crop", "crop", "axis: 1 offset: 1", X, noise(1, 2, 3, 4), formula=lambda x, _: x[:, 1:3, 1:4, 1:5]),
    case("BatchReindex", "", "", X, [1, 1, 0], formula=lambda x, _: x[[1, 1, 0]]),
    case("Filter", "", "", ROWS, noise(3, 2), [[1], [0], [0.5]], tops=2, formula=lambda x, y, _: [x[::2], y[::2]]),
]  # fmt: skip

interp = functools.partial(case, "Interp", "interp")
POOLED = [f.pool(X, pick, (2, 2), (2, 2)) for pick in (f.largest, f.place_of_largest)]
RESAMPLING = [
    case("Upsample", "upsample", "scale: 3", formula=lambda x: x.repeat(3, 2).repeat(3, 3)),
    case("Upsample", "upsample", "scale: 2 pad_out_h: true", *POOLED, formula=lambda x, m: f.unpool(x, m, 7, 6)),
    case("Upsample", "upsample", "upsample_h: 7 upsample_w: 6", *POOLED, formula=lambda x, m: f.unpool(x, m, 7, 6)),
    interp("height: 9 width: 4"),
    interp("zoom_factor: 2", formula=lambda x: f.bilinear(x, 13, 11)),
    interp("shrink_factor: 2 zoom_factor: 3", formula=lambda x: f.bilinear(x, 10, 7)),
    interp("shrink_factor: 2 pad_beg: -1 pad_end: -2", formula=lambda x: f.bilinear(x[:, :, 1:-2, 1:-2], 2, 2)),
    interp("", X, noise(2, 1, 5, 9), formula=lambda x, _: f.bilinear(x, 5, 9)),
]

prior_box = functools.partial(case, "PriorBox", "prior_box")
IMAGE = noise(2, 1, 70, 48)
CORNERS = abs(noise(30, 2)) / 8
PRIORS = np.stack([np.hstack([CORNERS, CORNERS + 0.3]), np.tile([0.1, 0.1, 0.2, 0.2], (30, 1))]).reshape(1, 2, -1)


def detection(code, top_k, keep, floor, overlap=0.45, eta=1.0, shared=True, background=0, encoded=False):
    fields = f"""
        num_classes: 3 code_type: {code} keep_top_k: {keep or -1} confidence_threshold: {floor}
        share_location: {shared} background_label_id: {background} variance_encoded_in_target: {encoded}
        nms_param {{ nms_threshold: {overlap} eta: {eta} {f"top_k: {top_k}" if top_k else ""} }}"""
    rules = {"top_k": top_k, "keep": keep, "floor": floor, "overlap": overlap, "eta": eta, "background": background}
    formula = functools.partial(f.detections, code=code, shared=shared, encoded=encoded, **rules)
    bottoms = noise(2, 120 if shared else 360), noise(2, 90), PRIORS
    return case("DetectionOutput", "detection_output", fields, *bottoms, formula=formula)


DETECTION = [
    case("ROIPooling", "roi_pooling", "pooled_h: 2 pooled_w: 3 spatial_scale: 0.5", X,
         [[0, 0, 0, 9, 12], [1, 2.2, 4, 7.6, 10], [1, 4, 4, 4, 4]]),
    prior_box("min_size: 10 max_size: 20 aspect_ratio: [2, 3] variance: [0.1, 0.1, 0.2, 0.2] clip: false", X, IMAGE),
    prior_box("min_size: 10 min_size: 30 aspect_ratio: 2 flip: false clip: true step: 9 offset: 0.25 variance: 0.2",
              X, IMAGE),
    prior_box("min_size: 4.9 img_h: 10 img_w: 20", noise(1, 1, 1, 1), IMAGE,
              formula=lambda *_: np.array([[[0.4, 0.3, 0.6, 0.7], [0.1] * 4]])),
    detection("CENTER_SIZE", top_k=20, keep=7, floor=0.1),
    detection("CORNER", top_k=None, keep=None, floor=-1, background=-1),
    detection("CORNER_SIZE", top_k=5, keep=100, floor=0, shared=False, background=1),
    detection("CENTER_SIZE", top_k=None, keep=50, floor=0, overlap=0.8, eta=0.9),
    detection("CORNER", top_k=25, keep=30, floor=0, overlap=0.1, encoded=True),
    detection("CENTER_SIZE", top_k=20, keep=7, floor=9),
]  # fmt: skip

CASES = ELEMENTWISE + LINEAR + NORMALIZATION + POOLING + SHAPE + RESAMPLING + DETECTION
