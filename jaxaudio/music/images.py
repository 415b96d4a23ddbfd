"""Images, for the autoencoder's rotation experiment."""

import zipfile
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float, Int
from sklearn.datasets import load_digits

from jaxaudio.errors import UserError


def read(data: Path, size: int) -> tuple[Float[np.ndarray, "n h w"], Int[np.ndarray, " n"] | None]:
    """Reads scikit-learn's `digits`, or an .npz file.

    That has `images` [n, height, width], and maybe `labels`.

    They are scaled to `size`, with a margin so that a rotation loses little.
    """
    if str(data) == "digits" and not data.exists():
        arrays = load_digits()
        images, labels = arrays.images, arrays.target
    else:
        try:
            arrays = np.load(data)
            images, labels = arrays["images"].astype(np.float32), arrays.get("labels")
            if (
                images.ndim != 3
                or len(images) < 10
                or (labels is not None and labels.shape != images.shape[:1])
            ):
                raise ValueError("there are fewer than ten, or the shapes are wrong")
        except (OSError, ValueError, KeyError, IndexError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{data} has no images ({error}). Give digits, or an .npz file with an array "
                "images [n, height, width], and labels [n] if you have them."
            ) from error
    margin = size // 8
    inner = jax.image.resize(images, (len(images), *[size - 2 * margin] * 2), "linear")
    codes = None if labels is None else np.unique(labels, return_inverse=True)[1]
    return np.pad(
        np.asarray(inner, np.float32), ((0, 0), (margin, margin), (margin, margin))
    ), codes
