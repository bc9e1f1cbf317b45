"""Greedy decoding with a compiled language model. It needs NumPy and tokenizers, but not irc.

irc compile model.onnx --state auto --native -o decoder
PYTHONPATH=. python examples/generate/generate.py "Once upon a time"
"""

import sys
from pathlib import Path

import decoder
import numpy as np
from tokenizers import Tokenizer

STEPS = 20

tokenizer = Tokenizer.from_file(str(Path(decoder.__file__).with_name("tokenizer.json")))
if hasattr(tokenizer, "compile"):  # from tokenizers 1 on
    tokenizer = tokenizer.compile()
model = decoder.Model()
tokens, seen = tokenizer.encode(sys.argv[1]).ids, 0
for _ in range(STEPS):
    # The model holds the keys and values of what it has seen, so it gets only the new tokens.
    feeds = {"input_ids": [tokens[seen:]], "attention_mask": np.ones((1, len(tokens)), np.int64)}
    logits = model.run(feeds)["logits"]
    seen = len(tokens)
    tokens.append(int(logits[0, -1].argmax()))
print(tokenizer.decode(tokens))
