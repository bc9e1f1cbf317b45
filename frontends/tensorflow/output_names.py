"""The outputs of ops that have several. Inside a function, an edge gives an output's name rather than its port."""

from __future__ import annotations

_OPS_BY_OUTPUTS = {
    "activations min_activations max_activations": "QuantizedRelu QuantizedRelu6 QuantizedReluX",
    "e v": "SelfAdjointEigV2",
    "handle flow": "TensorArrayV3",
    "i cs f o ci co h": "BlockLSTM BlockLSTMV2 LSTMBlockCell",
    "loss backprop": "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits",
    "nmsed_boxes nmsed_scores nmsed_classes valid_detections": "CombinedNonMaxSuppression",
    "offset": "ConcatOffset",
    "out idx": "ListDiff",
    "out min_out max_out": "QuantizedMatMul",
    "output argmax": "MaxPoolWithArgmax",
    "output min_out max_out": "QuantizedBiasAdd",
    "output min_output max_output": "QuantizedAvgPool QuantizedConv2D QuantizedMaxPool",
    "output output_min output_max": "QuantizeV2 QuantizedConcat QuantizedReshape Requantize",
    "output value_index": "Merge RefMerge",
    "output_false output_true": "Switch RefSwitch",
    "output_handle tensor": "TensorListPopBack",
    "output_min output_max": "RequantizationRange",
    "outputs": "DynamicPartition",
    "q r": "Qr",
    "r u c h": "GRUBlockCell",
    "s u v": "Svd",
    "selected_indices selected_scores valid_outputs": "NonMaxSuppressionV5",
    "selected_indices valid_outputs": "NonMaxSuppressionV4",
    "sign log_abs_determinant": "LogMatrixDeterminant",
    "tensor lengths": "TensorListConcat TensorListConcatV2",
    "value lengths": "TensorArrayConcatV3",
    "values indices": "ApproxTopK TopK TopKV2",
    "y batch_mean batch_variance reserve_space_1 reserve_space_2": "FusedBatchNorm FusedBatchNormV2",
    "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3": "FusedBatchNormV3 _FusedBatchNormEx",
    "y idx": "Unique UniqueV2",
    "y idx count": "UniqueWithCounts UniqueWithCountsV2",
}

OUTPUT_NAMES = {op: tuple(outputs.split()) for outputs, ops in _OPS_BY_OUTPUTS.items() for op in ops.split()}
"""An op need not be here if it has a single output, or one list that is called `output`."""
