"""Texts as vectors from a pretrained sentence model, which runs on this machine through ONNX Runtime."""

import functools
import hashlib
import importlib.util
import itertools
import logging
import os
import re
import threading
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from jaxssl.extras import install_hint
from jaxssl.progress import progress

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_TOKENIZER, _NETWORK = "tokenizer.json", "onnx/model.onnx"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_MAX_TOKENS, _BATCH_TOKENS, _REMEMBERED_TEXTS = 256, 1024, 100_000
_GIVE_FOLDER = f"Give a folder with its {_TOKENIZER} and {_NETWORK} as text_model."


class SentenceModel(NamedTuple):
    """Which model it is. The weights stay in their folder, or in the hub's cache."""

    source: str
    """A name on the Hugging Face hub, or the absolute path of a folder."""
    revision: str | None
    """The commit on the hub; None for a folder."""
    checksum: str

    @classmethod
    def find(cls, source: str | os.PathLike[str]) -> Self:
        _require_extra()
        if isinstance(source, str) and _HUB_NAME.fullmatch(source) and not os.path.isdir(source):
            folder = _fetch(source, None)
            return cls(source, folder.name, _open(folder).checksum)
        folder = Path(source).expanduser().absolute()
        return cls(str(folder), None, _open(folder).checksum)

    def moved_to(self, source: str | os.PathLike[str]) -> Self:
        """The same model in another place, which `embed` holds to the old checksum."""
        return self.find(source)._replace(checksum=self.checksum)

    def embed(self, texts: list[str]) -> np.ndarray:
        _require_extra()
        # These fields may come from someone else's file, which must not point at another host.
        if self.revision is None and not re.match(r"[\\/][\\/?]", self.source):
            network = _open(Path(self.source))
        elif _HUB_NAME.fullmatch(self.source) and re.fullmatch("[0-9a-f]{40}", self.revision or ""):
            network = _open(_fetch(self.source, self.revision))
        else:
            raise ValueError(f"The text model {self.source} is not local, nor on the hub. {_GIVE_FOLDER}")
        if network.checksum != self.checksum:
            raise ValueError(
                f"The text model in {self.source} is not the one that was used in the fit: its checksum "
                f"starts with {network.checksum[:12]}, not {self.checksum[:12]}. {_GIVE_FOLDER}"
            )
        return network.embed(texts)

    def __str__(self) -> str:
        return self.source


def has_extra() -> bool:
    return all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def _require_extra() -> None:
    if not has_extra():
        raise ValueError(f"A pretrained text model needs the extra 'text'. {install_hint('text')}")


def _fetch(name: str, revision: str | None) -> Path:
    """The model's folder in the hub's cache. The hub is asked only for what is not there yet."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = [try_to_load_from_cache(name, file, revision=revision) for file in (_TOKENIZER, _NETWORK)]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    logging.getLogger("jaxssl.frames").warning(
        f"Fetching the text model {name} from the Hugging Face hub, once. Your text stays on this machine."
    )
    try:
        folder = Path(hf_hub_download(name, _TOKENIZER, revision=revision)).parent
        hf_hub_download(name, _NETWORK, revision=folder.name)
    except Exception as error:  # the client's errors have no common base
        raise OSError(
            f"Can't fetch the text model {name} from the Hugging Face hub ({type(error).__name__}). "
            f"{_GIVE_FOLDER} Or check the name and the connection."
        ) from error
    return folder


class _Network:
    """A loaded model, with the vectors of the texts that it saw last."""

    def __init__(self, folder: Path) -> None:
        # ONNX Runtime reads this as it starts. Without it, it stores a device id and may report the start.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        import tokenizers

        vocabulary, weights = (folder / _TOKENIZER).read_bytes(), (folder / _NETWORK).read_bytes()
        digest = hashlib.sha256(vocabulary)
        digest.update(weights)
        self.checksum = digest.hexdigest()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self.tokenizer = tokenizers.Tokenizer.from_str(vocabulary.decode()).compile()
            self.session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # neither library's errors have a narrower base
            raise ValueError(f"The text model in {folder} is damaged ({error}).") from error
        self.truncation = tokenizers.Truncation(max_length=_MAX_TOKENS)
        self.recent: OrderedDict[str, np.ndarray] = OrderedDict()
        self.lock = threading.Lock()

    def embed(self, texts: list[str]) -> np.ndarray:
        with self.lock:
            self._remember([text for text in texts if text not in self.recent])
            vectors = np.array([self.recent[text] for text in texts], float)
            for text in texts:
                self.recent.move_to_end(text)
            while len(self.recent) > _REMEMBERED_TEXTS:
                self.recent.popitem(last=False)
        return vectors

    def _remember(self, texts: list[str]) -> None:
        """Texts of one length share a batch, so that no work goes into padding."""
        valid = [text.encode(errors="replace").decode() for text in texts]
        encodings = self.tokenizer.encode_batch(valid, padding=None, truncation=self.truncation)
        pairs = sorted(zip(encodings, texts, strict=True), key=lambda pair: -len(pair[0]))
        with progress("Embedding texts", len(texts)) as task:
            for length, group in itertools.groupby(pairs, lambda pair: len(pair[0])):
                while batch := list(itertools.islice(group, _BATCH_TOKENS // max(length, 1))):
                    vectors = self._run(np.array([encoding.ids for encoding, _ in batch], np.int64))
                    self.recent.update(zip((text for _, text in batch), vectors, strict=True))
                    task.done += len(batch)

    def _run(self, ids: np.ndarray) -> np.ndarray:
        """The mean of each text's token vectors, at length one."""
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        needed = {each.name: inputs[each.name] for each in self.session.get_inputs()}
        means = self.session.run(None, needed)[0].mean(1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)


def _open(folder: Path) -> _Network:
    files = [folder / _TOKENIZER, folder / _NETWORK]
    if absent := [file for file in files if not file.is_file()]:
        raise FileNotFoundError(f"The text model is missing: there is no {absent[0]}. {_GIVE_FOLDER}")
    return _load(folder, *((file.stat().st_size, file.stat().st_mtime_ns) for file in files))


@functools.lru_cache(maxsize=2)
def _load(folder: Path, *stamps: tuple[int, int]) -> _Network:
    """The `stamps` make a changed file load again."""
    return _Network(folder)
