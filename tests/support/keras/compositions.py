"""Seeded random models whose layers are masked, nested, shared, frozen, renamed and called with arguments."""

import random

import keras

from tests.support.keras.witness import inputs_for, padded, randomise

# Every tensor has this shape, so any two layers fit together and any two kernels could be mistaken for each other.
STEPS, WIDTH = 5, 4
ARRAYS = (padded(2, STEPS, WIDTH), padded(2, STEPS, WIDTH, seed=1)[::-1].copy())
MAX_DEPTH = 2


class Composer:
    def __init__(self, k, seed):
        self.k, self.random = k, random.Random(seed)
        self.finished = []
        """Layers and models from one sequence to another, which any later place may use again."""

    def model(self):
        inputs = inputs_for(self.k, ARRAYS)
        y = self._body([self.k.layers.Masking()(inputs[0]), inputs[1]], depth=0)
        model = self.k.Model(inputs, [y, self.k.layers.GlobalAveragePooling1D()(y)])
        randomise(model)
        layers = list(model._flatten_layers(include_self=False))
        for layer in layers:
            if self.random.random() < 0.3:
                layer.trainable = not layer.trainable
        return model

    def _body(self, tensors, depth):
        """Some steps, each from the latest tensor and any other, and one that joins in all the inputs."""
        inputs = list(tensors)
        for _ in range(self.random.randint(2, 4 - depth)):
            if self.random.random() < 0.35:
                tensors.append(self._binary(tensors[-1], self.random.choice(tensors), depth))
            else:
                tensors.append(self._call(self._unary(depth), tensors[-1]))
        return self.k.layers.Average()([tensors[-1], *inputs]) if len(inputs) > 1 else tensors[-1]

    def _call(self, layer, x):
        is_new = not layer._inbound_nodes
        y = layer(x, training=False) if self.random.random() < 0.2 else layer(x)
        if self.random.random() < 0.3 and is_new:  # its weights keep the old name
            setattr(layer, "name" if self.k is keras else "_name", f"renamed_{layer.name}")
        return y

    def _unary(self, depth, avoided=()):
        reusable = [layer for layer in self.finished if layer not in avoided]
        draw = self.random.random()
        if draw < 0.2 and reusable:
            return self.random.choice(reusable)
        layer = self._nested(depth + 1) if draw < 0.5 and depth < MAX_DEPTH else self._simple()
        self.finished.append(layer)
        return layer

    def _simple(self):
        layers = self.k.layers
        choices = [
            lambda: layers.Dense(WIDTH, "tanh"),
            lambda: layers.Dense(WIDTH, "hard_sigmoid"),
            lambda: layers.BatchNormalization(),
            lambda: layers.LayerNormalization(),
            lambda: layers.Conv1D(WIDTH, 2, padding="same"),
            lambda: layers.Rescaling(0.5),
            lambda: layers.SpatialDropout1D(0.5),
            lambda: layers.TimeDistributed(layers.Dense(WIDTH)),
            lambda: layers.TimeDistributed(self.k.Sequential([layers.BatchNormalization(), layers.Dense(WIDTH)])),
            lambda: layers.GRU(WIDTH, return_sequences=True),
            lambda: layers.Bidirectional(layers.SimpleRNN(WIDTH // 2, return_sequences=True)),
        ]
        return self.random.choice(choices)()

    def _nested(self, depth):
        x = self.k.Input((STEPS, WIDTH))
        if self.random.random() < 0.5:
            return self.k.Model(x, self._body([x], depth))
        layers = []
        for _ in range(self.random.randint(2, 3)):
            layers.append(self._unary(depth, avoided=layers))
        return self.k.Sequential([x, *layers] if self.random.random() < 0.5 else layers)

    def _binary(self, a, b, depth):
        layers = self.k.layers
        choices = [
            lambda: layers.Add()([a, b]),
            lambda: layers.Maximum()([b, a]),
            lambda: layers.Dense(WIDTH)(layers.Concatenate()([a, b])),
            lambda: a * 0.5 - b,
            lambda: layers.Attention()([a, b], use_causal_mask=True),
            lambda: layers.MultiHeadAttention(2, 2)(a, layers.Dense(WIDTH)(b), layers.Dense(WIDTH)(b)),
            lambda: layers.MultiHeadAttention(2, 2)(a, value=layers.Dense(WIDTH)(b), key=layers.Dense(WIDTH)(a)),
            lambda: layers.GRU(WIDTH, return_sequences=True)(a, initial_state=layers.GlobalAveragePooling1D()(b)),
        ]
        if depth < MAX_DEPTH:
            choices.append(lambda: self._two_sided(depth + 1)({"left": a, "right": b}))
        return self.random.choice(choices)()

    def _two_sided(self, depth):
        inputs = {side: self.k.Input((STEPS, WIDTH), name=side) for side in ("right", "left")}
        return self.k.Model(inputs, self._body(list(inputs.values()), depth))
