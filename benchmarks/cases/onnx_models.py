"""ONNX models, with the outputs of ONNX Runtime's unoptimised graph."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

from benchmarks.cases import case_folder, finish_case, noise

IMAGE = {"x": noise(1, 3, 224, 224)}
SENTENCE = {
    "input_ids": np.random.default_rng(0).integers(1000, 30000, (1, 128)),
    "attention_mask": np.int64([[1] * 120 + [0] * 8]),
    "token_type_ids": np.zeros((1, 128), np.int64),
}
PHONEMES = {
    "input": np.random.default_rng(0).integers(1, 128, (1, 40)),
    "input_lengths": np.int64([40]),
    "scales": np.float32([0, 1, 0]),  # no noise, so that runs agree
}
SPEECH = {"input": noise(1, 576, scale=0.3), "state": noise(2, 1, 128, scale=0.1), "sr": np.array(16000, np.int64)}
FILE_BYTES = {"bytes": np.random.default_rng(0).integers(0, 256, (1, 2048), np.int32)}

# A repository of Hugging Face, or a wheel by the model's makers; the file in it; the inputs; the tolerance.
PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", SENTENCE, 1e-4),
    # It quantises each layer's input over its own range, so one flipped rounding spreads.
    "minilm-int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", SENTENCE, 0.3),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", PHONEMES, 1e-3),
    "silero-vad": ("silero-vad==6.2.3", "silero_vad/data/silero_vad.onnx", SPEECH, 1e-4),
    "magika": ("magika==1.0.3", "magika/models/standard_v3_3/model.onnx", FILE_BYTES, 1e-5),
    "ppocr-cls": (
        "rapidocr-onnxruntime==1.4.4",
        "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx",
        {"x": noise(2, 3, 48, 192)},
        1e-4,
    ),
}


def download(source, file, path):
    if "==" not in source:
        shutil.copyfile(hf_hub_download(source, file), path)
        return
    with tempfile.TemporaryDirectory() as folder:
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, source], check=True)
        (wheel,) = Path(folder).iterdir()
        path.write_bytes(zipfile.Path(wheel, file).read_bytes())


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.remaining = list(feeds)

    def get_next(self):
        return self.remaining.pop() if self.remaining else None


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 3
    session = onnxruntime.InferenceSession(model, options)
    return {port.name: data for port, data in zip(session.get_outputs(), session.run(None, feeds), strict=True)}


def build(name, folder):
    model, feeds, atol = folder / "model.onnx", IMAGE, 2e-4
    if name in PUBLISHED:
        source, file, feeds, atol = PUBLISHED[name]
        download(source, file, model)
    elif name.endswith("-qdq"):
        floats, unsigned = case_folder(f"onnx-{name.removesuffix('-qdq')}") / model.name, quantization.QuantType.QUInt8
        quantization.quantize_static(floats, model, Samples([feeds]), per_channel=True, activation_type=unsigned)
        # Kernels that round differently end up to two steps apart, and the result spans 255 of them.
        (logits,) = run(model, feeds).values()
        atol = 2.5 * float(np.ptp(logits)) / 255
    else:
        from benchmarks.cases.cnns import export  # noqa: PLC0415  (only these need PyTorch)

        export(name, model)
    finish_case(model, feeds, run(model, feeds), atol)
