"""The part of `caffe.proto` that decides what a net computes in its TEST phase.

Field numbers below 1000 are those of BVLC Caffe and of the SSD fork. Other forks reuse each other's numbers, so
their fields are known by name alone and numbered from 1000 here.
"""

from irc.formats.schema import Schema

HARMLESS_FIELDS = frozenset(
    """
    force_backward debug_info mem_param engine force_nd_im2col cudnn_math_override conv_algos_override
    default_forward_type default_backward_type default_forward_math default_backward_math global_grad_scale
    forward_type backward_type forward_math backward_math
    filler weight_filler bias_filler scale_filler moving_average_fraction stable_prod_grad
    lr_mult decay_mult blobs_lr weight_decay share_mode blob_share_mode loss_weight propagate_down diff double_diff
    loss_param accuracy_param save_output_param visualize visualize_threshold save_file
    """.split()  # noqa: SIM905
)
"""Fields that the schema leaves out since they only steer training, speed or logging."""

LEGACY_TYPES = {
    "ACCURACY": (1, "Accuracy"),
    "BNLL": (2, "BNLL"),
    "CONCAT": (3, "Concat"),
    "CONVOLUTION": (4, "Convolution"),
    "DATA": (5, "Data"),
    "DROPOUT": (6, "Dropout"),
    "EUCLIDEAN_LOSS": (7, "EuclideanLoss"),
    "FLATTEN": (8, "Flatten"),
    "HDF5_DATA": (9, "HDF5Data"),
    "HDF5_OUTPUT": (10, "HDF5Output"),
    "IM2COL": (11, "Im2col"),
    "IMAGE_DATA": (12, "ImageData"),
    "INFOGAIN_LOSS": (13, "InfogainLoss"),
    "INNER_PRODUCT": (14, "InnerProduct"),
    "LRN": (15, "LRN"),
    "MULTINOMIAL_LOGISTIC_LOSS": (16, "MultinomialLogisticLoss"),
    "POOLING": (17, "Pooling"),
    "RELU": (18, "ReLU"),
    "SIGMOID": (19, "Sigmoid"),
    "SOFTMAX": (20, "Softmax"),
    "SOFTMAX_LOSS": (21, "SoftmaxWithLoss"),
    "SPLIT": (22, "Split"),
    "TANH": (23, "TanH"),
    "WINDOW_DATA": (24, "WindowData"),
    "ELTWISE": (25, "Eltwise"),
    "POWER": (26, "Power"),
    "SIGMOID_CROSS_ENTROPY_LOSS": (27, "SigmoidCrossEntropyLoss"),
    "HINGE_LOSS": (28, "HingeLoss"),
    "MEMORY_DATA": (29, "MemoryData"),
    "ARGMAX": (30, "ArgMax"),
    "THRESHOLD": (31, "Threshold"),
    "DUMMY_DATA": (32, "DummyData"),
    "SLICE": (33, "Slice"),
    "MVN": (34, "MVN"),
    "ABSVAL": (35, "AbsVal"),
    "SILENCE": (36, "Silence"),
    "CONTRASTIVE_LOSS": (37, "ContrastiveLoss"),
    "EXP": (38, "Exp"),
    "DECONVOLUTION": (39, "Deconvolution"),
}
"""The enum that types a legacy `layers` entry: each label's number, and the type that it became."""

_STRUCTURE = {
    "NetParameter": """
        string name = 1; repeated string input = 3; repeated int32 input_dim = 4; NetState state = 6
        repeated BlobShape input_shape = 8; repeated LayerParameter layer = 100
    """,
    "NetState": "Phase phase = 1 default TEST; int32 level = 2; repeated string stage = 3",
    "NetStateRule": """
        Phase phase = 1; int32 min_level = 2; int32 max_level = 3
        repeated string stage = 4; repeated string not_stage = 5
    """,
    "BlobShape": "packed int64 dim = 1",
    "BlobProto": """
        int32 num = 1; int32 channels = 2; int32 height = 3; int32 width = 4
        packed float data = 5; BlobShape shape = 7; packed double double_data = 8
    """,
    "ParamSpec": "string name = 1",
    "Filler": "string type = 1 default constant; float value = 2",
    "Suppression": "float nms_threshold = 1 default 0.3; int32 top_k = 2 default -1; float eta = 3 default 1",
}

_LAYER = """
    string name = 1; string type = 2; repeated string bottom = 3; repeated string top = 4
    repeated ParamSpec param = 6; repeated BlobProto blobs = 7
    repeated NetStateRule include = 8; repeated NetStateRule exclude = 9; Phase phase = 10 default TEST
"""

_AFFINE = "float scale = 2 default 1; float shift = 3"
_OLD_TRANSFORM = "float scale = 2 default 1; string mean_file = 3; uint32 crop_size = 5"

# Each entry is the field `<key>_param` of a layer: its number, and the fields of its message.
_PARAMETERS = {
    "argmax": (103, "bool out_max_val = 1; uint32 top_k = 2 default 1; int32 axis = 3"),
    "batch_norm": (139, "bool use_global_stats = 1; float eps = 3 default 1e-5"),
    "bias": (141, "int32 axis = 1 default 1; int32 num_axes = 2 default 1"),
    "clip": (148, "float min = 1; float max = 2"),
    "concat": (104, "uint32 concat_dim = 1 default 1; int32 axis = 2 default 1"),
    "convolution": (
        106,
        """
        uint32 num_output = 1; bool bias_term = 2 default true; uint32 group = 5 default 1; int32 axis = 16 default 1
        repeated uint32 pad = 3; uint32 pad_h = 9; uint32 pad_w = 10
        repeated uint32 kernel_size = 4; uint32 kernel_h = 11; uint32 kernel_w = 12
        repeated uint32 stride = 6; uint32 stride_h = 13; uint32 stride_w = 14; repeated uint32 dilation = 18
        """,
    ),
    "crop": (144, "int32 axis = 1 default 2; repeated uint32 offset = 2"),
    "detection_output": (
        204,
        """
        uint32 num_classes = 1; bool share_location = 2 default true; int32 background_label_id = 3
        Suppression nms_param = 4; CodeType code_type = 6 default CORNER; int32 keep_top_k = 7 default -1
        bool variance_encoded_in_target = 8; float confidence_threshold = 9
        bool clip = 1000; bool normalized_bbox = 1001 default true
        """,
    ),
    "dropout": (108, "float dropout_ratio = 1 default 0.5; bool scale_train = 1000 default true"),
    "data": (107, _OLD_TRANSFORM),
    "dummy_data": (
        109,
        """
        repeated Filler data_filler = 1; repeated BlobShape shape = 6
        repeated uint32 num = 2; repeated uint32 channels = 3; repeated uint32 height = 4; repeated uint32 width = 5
        """,
    ),
    "eltwise": (110, "EltwiseOp operation = 1 default SUM; repeated float coeff = 2"),
    "elu": (140, "float alpha = 1 default 1"),
    "embed": (137, "uint32 num_output = 1; uint32 input_dim = 2; bool bias_term = 3 default true"),
    "exp": (111, f"float base = 1 default -1; {_AFFINE}"),
    "flatten": (135, "int32 axis = 1 default 1; int32 end_axis = 2 default -1"),
    "image_data": (
        115,
        f"{_OLD_TRANSFORM}; uint32 new_height = 9; uint32 new_width = 10; bool is_color = 11 default true",
    ),
    "inner_product": (
        117,
        "uint32 num_output = 1; bool bias_term = 2 default true; int32 axis = 5 default 1; bool transpose = 6",
    ),
    "input": (143, "repeated BlobShape shape = 1"),
    "interp": (
        1000,
        """
        int32 height = 1; int32 width = 2; int32 zoom_factor = 3 default 1; int32 shrink_factor = 4 default 1
        int32 pad_beg = 5; int32 pad_end = 6
        """,
    ),
    "log": (134, f"float base = 1 default -1; {_AFFINE}"),
    "lrn": (
        118,
        """
        uint32 local_size = 1 default 5; float alpha = 2 default 1; float beta = 3 default 0.75
        NormRegion norm_region = 4; float k = 5 default 1
        """,
    ),
    "memory_data": (119, "uint32 channels = 2; uint32 height = 3; uint32 width = 4"),
    "mvn": (120, "bool normalize_variance = 1 default true; bool across_channels = 2; float eps = 3 default 1e-9"),
    "norm": (
        206,
        "bool across_spatial = 1 default true; bool channel_shared = 3 default true; float eps = 4 default 1e-10",
    ),
    "parameter": (145, "BlobShape shape = 1"),
    "permute": (202, "repeated uint32 order = 1"),
    "pooling": (
        121,
        """
        PoolMethod pool = 1; bool global_pooling = 12; RoundMode round_mode = 13; bool ceil_mode = 1000 default true
        uint32 pad = 4; uint32 pad_h = 9; uint32 pad_w = 10
        uint32 kernel_size = 2; uint32 kernel_h = 5; uint32 kernel_w = 6
        uint32 stride = 3; uint32 stride_h = 7; uint32 stride_w = 8
        """,
    ),
    "power": (122, f"float power = 1 default 1; {_AFFINE}"),
    "prelu": (131, "bool channel_shared = 2"),
    "prior_box": (
        203,
        """
        repeated float min_size = 1; repeated float max_size = 2; repeated float aspect_ratio = 3
        bool flip = 4 default true; bool clip = 5; repeated float variance = 6; float offset = 13 default 0.5
        uint32 img_size = 7; uint32 img_h = 8; uint32 img_w = 9; float step = 10; float step_h = 11; float step_w = 12
        """,
    ),
    "reduction": (136, "ReductionOp operation = 1 default SUM; int32 axis = 2; float coeff = 3 default 1"),
    "relu": (123, "float negative_slope = 1"),
    "relu6": (1001, "float negative_slope = 1"),
    "reshape": (133, "BlobShape shape = 1; int32 axis = 2; int32 num_axes = 3 default -1"),
    "roi_pooling": (1002, "uint32 pooled_h = 1; uint32 pooled_w = 2; float spatial_scale = 3 default 1"),
    "scale": (142, "int32 axis = 1 default 1; int32 num_axes = 2 default 1; bool bias_term = 4"),
    "shuffle_channel": (1003, "uint32 group = 1 default 1"),
    "sigmoid": (124, ""),
    "slice": (126, "uint32 slice_dim = 1 default 1; repeated uint32 slice_point = 2; int32 axis = 3 default 1"),
    "softmax": (125, "int32 axis = 2 default 1"),
    "spp": (132, "uint32 pyramid_height = 1; PoolMethod pool = 2"),
    "swish": (147, "float beta = 1 default 1"),
    "tanh": (127, ""),
    "threshold": (128, "float threshold = 1"),
    "tile": (138, "int32 axis = 1 default 1; int32 tiles = 2"),
    "transform": (
        100,
        """
        float scale = 1 default 1; uint32 crop_size = 3; string mean_file = 4; repeated float mean_value = 5
        bool force_color = 6; bool force_gray = 7
        """,
    ),
    "upsample": (
        1004,
        """
        float scale = 1 default 2; uint32 scale_h = 2; uint32 scale_w = 3; bool pad_out_h = 4; bool pad_out_w = 5
        uint32 upsample_h = 6; uint32 upsample_w = 7
        """,
    ),
    "window_data": (129, _OLD_TRANSFORM),
}

_ENUMS = {
    "Phase": {"TRAIN": 0, "TEST": 1},
    "PoolMethod": {"MAX": 0, "AVE": 1, "STOCHASTIC": 2},
    "RoundMode": {"CEIL": 0, "FLOOR": 1},
    "EltwiseOp": {"PROD": 0, "SUM": 1, "MAX": 2},
    "ReductionOp": {"SUM": 1, "ASUM": 2, "SUMSQ": 3, "MEAN": 4},
    "NormRegion": {"ACROSS_CHANNELS": 0, "WITHIN_CHANNEL": 1},
    "CodeType": {"CORNER": 1, "CENTER_SIZE": 2, "CORNER_SIZE": 3},
}

_SCHEMA = Schema(
    "caffe",
    {
        **_STRUCTURE,
        **{f"{key}_param": fields for key, (_, fields) in _PARAMETERS.items()},
        "LayerParameter": ";".join(
            [_LAYER, *(f"{key}_param {key}_param = {number}" for key, (number, _) in _PARAMETERS.items())]
        ),
    },
    _ENUMS,
)

NetParameter = _SCHEMA["NetParameter"]
LayerParameter = _SCHEMA["LayerParameter"]
