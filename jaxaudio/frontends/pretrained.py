"""Somebody else's frozen network as a front end: an ONNX or TFLite file.

See docs/reference/pretrained.md.
"""

import contextlib
import functools
import math
import pkgutil
import queue
import threading
import warnings
from collections.abc import Callable
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import soxr
from jaxtyping import Float

from jaxaudio import extras
from jaxaudio.augment.waveform import Wave
from jaxaudio.errors import UserError

HUB = "hf://"
_SUFFIXES = (".onnx", ".tflite")
_OPENING = threading.Lock()  # Or threads that begin together would each load the network.
Network = Callable[[np.ndarray], np.ndarray]


class Pretrained(nn.Module):
    """One embedding for each stretch of the clip that the network takes at once.

    It cannot be part of a jitted program. Callbacks from one deadlock when they fill all cores.

    Attributes:
        file: A path, a folder with one such file, or hf://OWNER/NAME[@REVISION]/FILE on
            Hugging Face.
        rate: The sample rate that the network takes.
        seconds: How much it takes at once.
        output: The name of the tensor to use. Any axes but its last are averaged.
        prepare: For a network that does not take samples, `module:function` from them to its input.
        peak: If given, each stretch loses its mean, and is scaled to this peak.
    """

    sample_rate: int
    file: str = ""
    rate: int = 32_000
    seconds: float = 5.0
    output: str = "embedding"
    prepare: str = ""
    peak: float | None = None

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
        stretches = np.stack([samples[i : i + embed.samples] for i in starts])
        if self.peak:
            stretches -= stretches.mean(axis=1, keepdims=True)
            stretches *= self.peak / np.maximum(np.abs(stretches).max(axis=1, keepdims=True), 1e-20)
        return np.stack([*map(embed, stretches)])[..., None]

    @nn.nowrap
    def shape(self, samples: int) -> tuple[int, int, int]:
        # A last stretch that would hardly differ from the one before is not worth its time.
        count = max(math.ceil(samples / self.sample_rate / self.seconds - 0.01), 1)
        return count, self._embedder().dimensions, 1

    @nn.nowrap
    def _embedder(self) -> "_Embedder":
        path = locate(self.file)
        try:
            prepare = pkgutil.resolve_name(self.prepare) if self.prepare else np.asarray
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(
                f"Cannot find config.frontend.prepare: {error}. Check its name."
            ) from error
        changed = path.stat().st_ctime_ns, path.stat().st_mtime_ns
        with _OPENING:
            return _open(path, changed, self.output, prepare, round(self.seconds * self.rate))


def locate(file: str) -> Path:
    """Returns the network's file, downloaded if need be."""
    if file.startswith(HUB):
        return _from_hub(file, may_download=True)
    path = Path(file).expanduser()
    found = [f for f in (path.iterdir() if path.is_dir() else [path]) if f.suffix in _SUFFIXES]
    if len(found) != 1 or not found[0].is_file():
        raise UserError(
            f"config.frontend.file is {file!r}. Give one .onnx or .tflite file, a folder that has "
            f"just one, or {HUB}OWNER/NAME/FILE."
        )
    return found[0]


def downloaded(file: str) -> Path | None:
    """Returns a file of the hub if it is on this machine already."""
    extras.imported("huggingface_hub", "pretrained")
    with contextlib.suppress(UserError):
        return _from_hub(file, may_download=False)
    return None


def pinned(file: str) -> str:
    """Returns a name that will always find the network that `file` finds now."""
    path = locate(file)
    if not file.startswith(HUB):
        return str(path.resolve())
    owner, name, inside = file.removeprefix(HUB).split("/", 2)
    commit = path.parents[inside.count("/")].name  # The hub's cache has a folder for each.
    return f"{HUB}{owner}/{name.partition('@')[0]}@{commit}/{inside}"


@functools.cache
def _from_hub(file: str, *, may_download: bool) -> Path:
    hub = extras.imported("huggingface_hub", "pretrained")
    try:
        owner, name, inside = file.removeprefix(HUB).split("/", 2)
        name, _, revision = name.partition("@")
        options = {"revision": revision or None, "local_files_only": not may_download}
        return Path(hub.hf_hub_download(f"{owner}/{name}", inside, **options))
    except Exception as error:  # The hub's client raises many kinds.
        raise UserError(
            f"Cannot fetch {file}: {error}. Check the name, or download it and set "
            "config.frontend.file to its path."
        ) from error


class _Embedder:
    """From `samples` samples to a vector of `dimensions`.

    It opens one copy of the network for each thread that needs one at the same time, and keeps it.
    """

    def __init__(self, path: Path, output: str, prepare: Network, samples: int) -> None:
        self.open = functools.partial(_onnx if path.suffix == ".onnx" else _tflite, path, output)
        self.samples, self.prepare = samples, prepare
        self.idle: queue.SimpleQueue[Network] = queue.SimpleQueue()
        try:
            self.dimensions = len(self(np.zeros(samples, np.float32)))
        except UserError:
            raise
        except Exception as error:  # So do the two runtimes.
            raise UserError(
                f"{path} cannot embed {samples} samples: {error}. Check config.frontend.rate, "
                "seconds, output and prepare."
            ) from error

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        try:
            network = self.idle.get_nowait()
        except queue.Empty:
            network = self.open()
        made = network(np.asarray(self.prepare(wave), np.float32)[None])
        self.idle.put(network)
        return made.reshape(-1, made.shape[-1]).mean(axis=0, dtype=np.float32)


@functools.lru_cache(maxsize=2)
def _open(path: Path, changed: object, output: str, prepare: Network, samples: int) -> _Embedder:
    """Loads a network once. `changed` tells a file from one that has replaced it."""
    return _Embedder(path, output, prepare, samples)


def _onnx(path: Path, output: str) -> Network:
    runtime = extras.imported("onnxruntime", "pretrained")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # Clips are spread over the cores already.
    session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    if output not in (names := [tensor.name for tensor in session.get_outputs()]):
        raise ValueError(f"its outputs are {', '.join(names)}")
    return lambda x: session.run([output], {session.get_inputs()[0].name: x})[0]


def _tflite(path: Path, output: str) -> Network:
    # An embedding is often no output, but a tensor on the way to one.
    with warnings.catch_warnings(action="ignore"):  # That keeping them all takes memory.
        interpreter = extras.imported("ai_edge_litert.interpreter", "pretrained").Interpreter(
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
