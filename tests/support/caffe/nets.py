"""Writes small Caffe nets, and runs them on irc and on OpenCV."""

import numpy as np

from irc.formats.caffe import NetParameter
from irc.frontends import LoadOptions
from irc.frontends.registry import load_model
from irc.runtime import run


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def layer(kind, bottoms, tops, fields="", name=None):
    links = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    return f'\nlayer {{ name: "{name or tops.split()[0]}" type: "{kind}" {" ".join(links)} {fields} }} '


def inputs(**shapes):
    return "".join(
        f'input: "{name}" input_shape {{ {" ".join(f"dim: {size}" for size in shape)} }}\n'
        for name, shape in shapes.items()
    )


def caffemodel(weights):
    net = NetParameter(name="net")
    for name, arrays in weights.items():
        stored = net.layer.add(name=name)
        for array in map(np.asarray, arrays):
            stored.blobs.add(data=array.ravel().tolist()).shape.dim.extend(array.shape)
    return net.SerializeToString()


def write(folder, text, weights=None):
    path = folder / "net.prototxt"
    path.write_text(text, "utf-8")
    if weights is not None:
        path.with_suffix(".caffemodel").write_bytes(caffemodel(weights))
    return path


def load(folder, text, weights=None, **options):
    return load_model(write(folder, text, weights), LoadOptions(**options))


def compute(folder, text, feeds, weights=None, **options):
    return run(load(folder, text, weights, **options), feeds)


def run_opencv(path, feeds):
    import cv2  # noqa: PLC0415

    net = cv2.dnn.readNetFromCaffe(str(path), str(path.with_suffix(".caffemodel")))
    net.enableWinograd(False)
    for name, array in feeds.items():
        net.setInput(array, name)
    return list(net.forwardAndRetrieve(net.getLayerNames()[-1:])[0])


def assert_close(actual, expected):
    assert actual.dtype == np.float32
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
