"""`python -m benchmarks.cases NAME ...` builds those cases. The start of a name tells the module that builds it."""

import importlib
import os
import sys

from benchmarks.cases import FOLDER

os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
MODULES = {"onnx": "onnx_models", "tf": "frozen", "pt2": "exported", "decoder": "decoders"}

for name in sys.argv[1:]:
    kind, _, model = name.partition("-")
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    importlib.import_module(f"benchmarks.cases.{MODULES[kind]}").build(model, FOLDER / name)
