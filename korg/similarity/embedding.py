"""Likeness by meaning: MiniLM through fastembed. Importing this needs the `semantic` extra."""

import threading
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from korg.text import well_formed

MODEL = "Xenova/all-MiniLM-L6-v2"

_WEIGHTS = "onnx/model.onnx"
_FILES = (
    _WEIGHTS,
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_DIMENSIONS = 384
# The model is meant for 256 tokens. Two mark the ends, and a word cut in half may take more.
_WINDOW = 240


def fetch_model(folder: Path) -> Path:
    """Download the model unless `folder` holds it. A file appears there only once it is whole."""
    if not all((folder / name).exists() for name in _FILES):
        snapshot_download(MODEL, local_dir=folder, allow_patterns=list(_FILES))
    return folder


class Embedder:
    """Turns texts into unit vectors, as float32 bytes ready to store. Threads can share it."""

    def __init__(self, folder: Path) -> None:
        if not (folder / _WEIGHTS).is_file():
            raise FileNotFoundError(f"{folder} holds no {_WEIGHTS}")
        _register()
        self._model = TextEmbedding(MODEL, str(folder), specific_model_path=str(folder))
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """A vector for each text. One beyond the model's window gets the mean of its pieces."""
        with self._lock:
            return [self._vector(well_formed(text)) for text in texts]

    def cosines(self, vector: bytes, others: Sequence[bytes]) -> list[float]:
        rows = numpy.frombuffer(b"".join(others), "<f4").reshape(-1, _DIMENSIONS)
        return list(map(float, rows @ numpy.frombuffer(vector, "<f4")))

    def _vector(self, text: str) -> bytes:
        tokens = self._tokenizer.encode(text, add_special_tokens=False).offsets
        cuts = [0, *(start for start, _ in tokens[_WINDOW::_WINDOW]), len(text)]
        pieces = [text[start:end] for start, end in pairwise(cuts)]
        vectors = list(self._model.embed(pieces, batch_size=8))
        mean = numpy.average(vectors, axis=0, weights=[len(piece) + 1 for piece in pieces])
        return bytes((mean / numpy.linalg.norm(mean)).astype("<f4").tobytes())


@cache
def _register() -> None:
    TextEmbedding.add_custom_model(
        MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), _DIMENSIONS, _WEIGHTS
    )
