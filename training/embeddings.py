"""Static word vectors, distilled from a multilingual sentence encoder by running it on each word alone."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"  # only its list of words is used
LAYERS = HEADS = 12
COMMONEST = 90_000
_WORD = re.compile("▁([a-zß-ÿ]{3,}|[а-яё]{2,})|([\u3041-\u30ff\u4e00-\u9fff]{1,2})")


def vocabulary() -> list[str]:
    """Common words in the Latin and Cyrillic scripts, and Chinese and Japanese characters, alone and in pairs."""
    pieces = _tokenizer(MODEL).get_vocab()
    common = (_WORD.fullmatch(piece.lower()) for piece, rank in pieces.items() if rank < COMMONEST)
    english = (word for word in _tokenizer(ENGLISH).get_vocab() if word.isascii() and word.isalpha())
    return sorted({*english, *(match[1] or match[2] for match in common if match)})


def vectors(words: Iterable[str], cache: Path) -> dict[str, np.ndarray]:
    """A vector for each word. `cache` keeps them between runs, since they take minutes."""
    known = {}
    if cache.exists():
        with np.load(cache) as saved:
            known = dict(zip(saved["words"].tolist(), saved["vectors"], strict=True))
    words = list(words)
    if missing := [word for word in words if word not in known]:
        weights, by_length = load_file(hf_hub_download(MODEL, "model.safetensors")), defaultdict(list)
        for word, tokens in zip(missing, _tokenizer(MODEL).encode_batch(missing), strict=True):
            by_length[len(tokens.ids)].append((word, tokens.ids))
        for group in by_length.values():
            for at in range(0, len(group), 256):
                batch, ids = zip(*group[at : at + 256], strict=True)
                known.update(zip(batch, _encode(weights, np.array(ids)), strict=True))
        np.savez(cache, words=list(known), vectors=np.array(list(known.values())))
    return {word: known[word] for word in words}


def _tokenizer(model: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


def _encode(weights: dict[str, np.ndarray], ids: np.ndarray) -> np.ndarray:
    """BERT's forward pass with mean pooling, which spares the training an install of PyTorch."""
    count, length = ids.shape

    def dense(name: str, x: np.ndarray) -> np.ndarray:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = (
        weights["embeddings.word_embeddings.weight"][ids]
        + weights["embeddings.token_type_embeddings.weight"][0]
    )
    x = norm("embeddings", x + weights["embeddings.position_embeddings.weight"][:length])
    x = x.reshape(count * length, -1)
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        query, key, value = (
            dense(f"{layer}.attention.self.{part}", x).reshape(count, length, HEADS, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (attention / attention.sum(-1, keepdims=True) @ value).swapaxes(1, 2).reshape(x.shape)
        x = norm(f"{layer}.attention.output", x + dense(f"{layer}.attention.output.dense", mixed))
        wide = dense(f"{layer}.intermediate.dense", x)
        wide *= 0.5 + 0.5 * np.tanh(wide * (0.79788 + 0.03568 * wide * wide))
        x = norm(f"{layer}.output", x + dense(f"{layer}.output.dense", wide))
    return x.reshape(count, length, -1).mean(1)
