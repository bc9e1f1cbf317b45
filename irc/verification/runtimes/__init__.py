"""Runs a compiled model on its target's own runtime.

Each module here is named after a target, and is imported in the child process alone. Its `run(path, feeds, outputs)`
gives the outputs by name. Where `irc run` takes the target's files, `inputs(path)` gives the dtype of each input.
"""

RUNTIMES = {
    "numpy": "NumPy",
    "onnx": "ONNX Runtime",
    "graphdef": "TensorFlow",
    "tflite": "LiteRT",
    "mnn": "MNN",
    "mace": "MACE",
}
"""By target, the runtime's title."""
