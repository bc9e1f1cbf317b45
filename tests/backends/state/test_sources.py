"""Each framework's own state, kept inside a package, beside that framework."""

import numpy as np
import onnx
import onnxruntime
import pytest

CHUNKS = np.random.default_rng(0).standard_normal((4, 2, 5, 3)).astype(np.float32)
LSTM = """<ir_version: 8, opset_import: ["" : 17]>
g (float[steps, n, 3] x, float[1, m, 4] h0, float[1, k, 4] c0) => (float[steps, 1, n, 4] y, float[1, ?, 4] hn, float[1, ?, 4] cn) {
  y, hn, cn = LSTM <hidden_size = 4> (x, w, r, "", "", h0, c0)
}"""  # noqa: E501


def tensorflow_variable(folder):
    tf = pytest.importorskip("tensorflow")
    module = tf.Module()
    module.level = tf.Variable(tf.ones([2, 5, 3]))

    @tf.function(input_signature=[tf.TensorSpec([2, 5, 3], name="x")])
    def smooth(x):
        return {"y": module.level.assign(0.5 * module.level + x) * 2}

    tf.saved_model.save(module, folder, signatures=smooth)
    return folder, lambda x: smooth(x)["y"]


def keras_stateful_layer(folder):
    keras = pytest.importorskip("keras")
    x = keras.Input(batch_shape=(2, 5, 3), name="x")
    model = keras.Model(x, keras.layers.GRU(4, stateful=True, name="y")(x))
    model.save(folder / "model.keras")
    return folder / "model.keras", model


def pytorch_buffer(folder):
    torch = pytest.importorskip("torch")

    class Difference(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("last", torch.ones(2, 5, 3))

        def forward(self, x):
            change = x - self.last
            self.last.copy_(x)
            return change

    torch.export.save(torch.export.export(Difference(), (torch.zeros(2, 5, 3),)), folder / "model.pt2")
    model = Difference()
    return folder / "model.pt2", lambda x: model(torch.from_numpy(x))


def onnx_lstm(folder):
    model, rng = onnx.parser.parse_model(LSTM), np.random.default_rng(1)
    for name, shape in {"w": (1, 16, 3), "r": (1, 16, 4)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
    onnx.save(model, folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    state = dict.fromkeys(("h0", "c0"), np.zeros((1, 5, 4), np.float32))

    def step(x):
        y, state["h0"], state["c0"] = session.run(None, {"x": x, **state})
        return y

    return folder / "model.onnx", step


@pytest.mark.parametrize("source", [tensorflow_variable, keras_stateful_layer, pytorch_buffer, onnx_lstm])
def test_a_stream_runs_as_in_its_framework(source, compile_stateful, tmp_path):
    path, framework = source(tmp_path)
    model = compile_stateful(path, "native")()
    results = [list(model.run({"x": chunk}).values()) for chunk in CHUNKS]
    np.testing.assert_allclose(results, [[np.asarray(framework(chunk))] for chunk in CHUNKS], atol=1e-5)
    model.reset()
    np.testing.assert_array_equal(list(model.run({"x": CHUNKS[0]}).values()), results[0])
