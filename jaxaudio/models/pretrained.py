"""Somebody else's frozen network as a front end: an ONNX or TFLite file (docs/pretrained.md)."""

import functools
import importlib
import math
import pkgutil
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import flax.linen as nn
import jax
import numpy as np
import soxr
from jaxtyping import Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.errors import UserError

HUB = "hf://"
_SUFFIXES = (".onnx", ".tflite")
Network = Callable[[np.ndarray], np.ndarray]


class Pretrained(nn.Module):
    """One embedding for each stretch of the clip that the network takes at once.

    It cannot be part of a jitted program. Callbacks from one deadlock when they fill all cores.

    Attributes:
        file: A path, a folder with one such file, or hf://OWNER/NAME/FILE on Hugging Face.
        rate: The sample rate that the network takes.
        seconds: How much it takes at once.
        output: The name of the tensor to use. Any axes but its last are averaged.
        prepare: For a network that does not take samples, `module:function` from them to its input.
    """

    sample_rate: int
    file: str = ""
    rate: int = 32_000
    seconds: float = 5.0
    output: str = "embedding"
    prepare: str = ""

    def __call__(self, wave: Wave | np.ndarray) -> Float[np.ndarray, "stretches dimensions 1"]:
        if isinstance(wave, jax.core.Tracer):
            raise UserError(
                "A pretrained front end runs outside JAX, so it suits neither invariance nor "
                "online augmentation of the waveform. For copies, use config.augment.expand."
            )
        embed, count = self._embedder(), self.shape(len(wave))[0]
        samples = soxr.resample(np.asarray(wave), self.sample_rate, self.rate)
        samples = np.pad(samples, (0, max(embed.samples - len(samples), 0)))
        starts = np.linspace(0, len(samples) - embed.samples, count).astype(int)
        return np.stack([embed(samples[i : i + embed.samples]) for i in starts])[..., None]

    @nn.nowrap
    def shape(self, samples: int) -> tuple[int, int, int]:
        # A last stretch that would hardly differ from the one before is not worth its time.
        count = max(math.ceil(samples / self.sample_rate / self.seconds - 0.01), 1)
        return count, self._embedder().dimensions, 1

    @nn.nowrap
    def _embedder(self) -> "_Embedder":
        return _open(self.file, self.output, self.prepare, round(self.seconds * self.rate))


@functools.cache
def locate(file: str) -> Path:
    """The network's file, downloaded if need be."""
    if file.startswith(HUB):
        hub = _extra("huggingface_hub")
        try:
            owner, name, inside = file.removeprefix(HUB).split("/", 2)
            return Path(hub.hf_hub_download(f"{owner}/{name}", inside))
        except Exception as error:  # The hub's client raises many kinds.
            raise UserError(
                f"Cannot fetch {file}: {error}. Check the name, or download it and set "
                "config.frontend.file to its path."
            ) from error
    path = Path(file).expanduser()
    found = [f for f in (path.iterdir() if path.is_dir() else [path]) if f.suffix in _SUFFIXES]
    if len(found) != 1 or not found[0].is_file():
        raise UserError(
            f"config.frontend.file is {file!r}. Give one .onnx or .tflite file, a folder that has "
            f"just one, or {HUB}OWNER/NAME/FILE."
        )
    return found[0]


class _Embedder:
    """From `samples` samples to a vector of `dimensions`. Each thread opens the network anew."""

    def __init__(self, file: str, output: str, prepare: str, samples: int) -> None:
        path = locate(file)
        self.open = functools.partial(_onnx if path.suffix == ".onnx" else _tflite, path, output)
        self.samples, self.own = samples, threading.local()
        try:
            self.prepare = pkgutil.resolve_name(prepare) if prepare else np.asarray
            self.dimensions = len(self(np.zeros(samples, np.float32)))
        except UserError:
            raise
        except Exception as error:  # So do the two runtimes.
            raise UserError(
                f"{path} cannot embed {samples} samples: {error}. Check config.frontend.rate, "
                "seconds, output and prepare."
            ) from error

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        if not hasattr(self.own, "network"):
            self.own.network = self.open()
        made = self.own.network(np.asarray(self.prepare(wave), np.float32)[None])
        return made.reshape(-1, made.shape[-1]).mean(axis=0, dtype=np.float32)


_open = functools.cache(_Embedder)


def _onnx(path: Path, output: str) -> Network:
    runtime = _extra("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # Clips are spread over the cores already.
    session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    if output not in (names := [tensor.name for tensor in session.get_outputs()]):
        raise ValueError(f"its outputs are {', '.join(names)}")
    return lambda x: session.run([output], {session.get_inputs()[0].name: x})[0]


def _tflite(path: Path, output: str) -> Network:
    # An embedding is often no output, but a tensor on the way to one.
    with warnings.catch_warnings(action="ignore"):  # That keeping them all takes memory.
        interpreter = _extra("ai_edge_litert.interpreter").Interpreter(
            str(path), experimental_preserve_all_tensors=True
        )
    interpreter.allocate_tensors()
    places = {tensor["name"]: tensor["index"] for tensor in interpreter.get_tensor_details()}
    if output not in places:
        raise ValueError(f"its last tensors are {', '.join([*places][-5:])}")

    def run(x: np.ndarray) -> np.ndarray:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(places[output])

    return run


def _extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"{error}. Install it with: pip install '.[pretrained]'") from error
