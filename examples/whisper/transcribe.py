"""Transcribes up to 30 seconds of English with Whisper-tiny: a compiled encoder, and a decoder that keeps its cache.

    pip install torch transformers
    python examples/whisper/transcribe.py speech.wav     # 16 kHz, mono, 16 bits

The first run downloads OpenAI's model (MIT licence) and compiles it into the folder whisper_tiny.
"""

import sys
import wave
from pathlib import Path

import numpy as np
import torch
import transformers

import irc

NAME, FOLDER = "openai/whisper-tiny", Path("whisper_tiny")
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
LAYERS, HEADS, DEPTH, CONTEXT = 4, 6, 64, 448


def heads(x):
    return x.unflatten(-1, (HEADS, DEPTH)).transpose(1, 2)


def attend(attention, x, key, value):
    mixed = torch.nn.functional.scaled_dot_product_attention(heads(attention.q_proj(x)), key, value)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


class Encoder(torch.nn.Module):
    """From a spectrogram to the keys and values that each layer of the decoder attends to."""

    def __init__(self, whisper):
        super().__init__()
        self.encoder = whisper.encoder
        self.readers = torch.nn.ModuleList(layer.encoder_attn for layer in whisper.decoder.layers)

    def forward(self, features):
        x = self.encoder(features).last_hidden_state
        return {"audio": torch.stack([heads(project(x)) for a in self.readers for project in (a.k_proj, a.v_proj)])}


class Step(torch.nn.Module):
    """The decoder on one token."""

    def __init__(self, whisper):
        super().__init__()
        self.decoder = whisper.decoder

    def forward(self, token, position, audio, past):
        decoder, present = self.decoder, {}
        x = decoder.embed_tokens(token) + decoder.embed_positions.weight[position]
        for index, layer in enumerate(decoder.layers):
            normed, own = layer.self_attn_layer_norm(x), layer.self_attn
            key = torch.cat([past[2 * index], heads(own.k_proj(normed))], 2)
            value = torch.cat([past[2 * index + 1], heads(own.v_proj(normed))], 2)
            present |= {f"present_{2 * index}": key, f"present_{2 * index + 1}": value}
            x = x + attend(own, normed, key, value)
            x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), audio[2 * index], audio[2 * index + 1])
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return {"logits": decoder.layer_norm(x) @ decoder.embed_tokens.weight.T, **present}


def compile_models():
    whisper = transformers.WhisperModel.from_pretrained(NAME).eval()
    encoder = torch.export.export(Encoder(whisper).eval(), (torch.zeros(1, 80, 3000),))
    irc.compile(encoder, out=FOLDER / "encoder", native=True)

    token, position = (torch.zeros(1, 1, dtype=torch.long) for _ in range(2))
    audio = torch.zeros(2 * LAYERS, 1, HEADS, 1500, DEPTH)
    past = [torch.zeros(1, HEADS, 2, DEPTH) for _ in range(2 * LAYERS)]
    dynamic = (None, None, None, [{2: torch.export.Dim("seen", max=CONTEXT)}] * len(past))
    step = torch.export.export(Step(whisper).eval(), (token, position, audio, past), dynamic_shapes=dynamic)
    irc.compile(step, out=FOLDER / "decoder", native=True, state="present_*=past_*")


def read_speech(path):
    with wave.open(path) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (16000, 1, 2):
            sys.exit(f"{path} must be 16 kHz, mono, 16 bits")
        if file.getnframes() > 30 * 16000:
            sys.exit(f"{path} is longer than 30 seconds")
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


def transcribe(samples):
    processor = transformers.WhisperProcessor.from_pretrained(NAME)
    features = processor(samples, sampling_rate=16000, return_tensors="np").input_features
    audio = irc.load_package(FOLDER / "encoder").run({"features": features})["audio"]
    decoder = irc.load_package(FOLDER / "decoder").Model()
    tokens = processor.tokenizer.convert_tokens_to_ids(PROMPT)
    for position in range(CONTEXT):
        logits = decoder.run({"token": [[tokens[position]]], "position": [[position]], "audio": audio})["logits"]
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
        if tokens[-1] == processor.tokenizer.eos_token_id:
            break
    return processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()


if __name__ == "__main__":
    speech = read_speech(sys.argv[1])
    if not (FOLDER / "decoder").exists():
        compile_models()
    print(transcribe(speech))
