"""The named data sets as tensorflow-datasets builders that need no TensorFlow."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from jaxaudio.data import audio, dataset, inventory, layouts, measuring
from jaxaudio.errors import UserError

_TEXT = ("id", "label", "group", "fold")

# tensorflow-datasets 4.9.10 silently skips examples between the batches of a Parquet file.
tfds.core.file_adapters.ParquetFileAdapter._BATCH_SIZE = 2**30


def _variants(*names: str) -> list[tfds.core.BuilderConfig]:
    return [tfds.core.BuilderConfig(name=name) for name in names]


class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds from the folder `source`, or else from a download. The first variant is the default.

    An example has `audio`, `sample_rate`, `id`, `label`, `group`, and a `fold` that may be empty.
    """

    VERSION = tfds.core.Version("1.0.0")
    HOMEPAGE: ClassVar[str]
    URL: ClassVar[str | None] = None
    GIGABYTES: ClassVar[float | None] = (
        None  # Of the download, if it is too large to start unasked.
    )
    LAYOUT: ClassVar[Callable[..., pd.DataFrame]]
    SECONDS: ClassVar[float | None] = None  # If set, only a clip's loudest part is kept.

    def __init__(self, *, source: Path | None = None, **options: Any) -> None:
        # The default format needs TensorFlow, and array_record needs Linux.
        super().__init__(**{"file_format": "parquet"} | options)
        self.source = source

    def _info(self) -> tfds.core.DatasetInfo:
        # Not features.Audio, which needs TensorFlow too.
        wave = tfds.features.Tensor(shape=(None,), dtype=np.float32, encoding="bytes")
        features = {"audio": wave, "sample_rate": np.int32} | dict.fromkeys(_TEXT, np.str_)
        return tfds.core.DatasetInfo(
            builder=self,
            description=type(self).LAYOUT.__doc__,
            homepage=self.HOMEPAGE,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("audio", "label"),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        root = self.source or self._download(dl_manager)
        try:
            clips = type(self).LAYOUT(list(inventory.walk(root)), self.builder_config.name)
        except UserError as error:
            raise UserError(f"{root} {error} Give a whole copy of {self.HOMEPAGE}.") from error
        clips = pd.DataFrame({"fold": "", "split": "train"}, clips.index).assign(**clips)
        clips = measuring.measure(clips.assign(origin=clips.file))  # Names all damaged files.
        for remark in measuring.remarks(clips.assign(path=clips.file)):
            logging.getLogger(__name__).warning(remark)
        return {split: self._generate_examples(rows) for split, rows in clips.groupby("split")}

    def _generate_examples(self, clips: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
        for clip in clips.to_dict("records"):
            try:
                wave, rate = audio.read(clip["file"]), clip["sample_rate"]
            except UserError as error:
                raise UserError(f"{clip['file']} {error}") from error
            wave = dataset.loudest(wave, round(self.SECONDS * rate)) if self.SECONDS else wave
            yield clip["id"], {"audio": wave, "sample_rate": rate} | {k: clip[k] for k in _TEXT}

    def _download(self, dl_manager: tfds.download.DownloadManager) -> Path:
        if not self.URL:
            raise UserError(f"Download {self.name} from {self.HOMEPAGE}, and give it as --source.")
        if self.GIGABYTES:
            raise UserError(
                f"{self.name} is a download of {self.GIGABYTES:g} GB, so it is left to you. "
                f"Fetch {self.URL}, unpack it, and give the folder as --source."
            )
        archive = Path(dl_manager.download(self.URL))
        unpacked = archive.with_name(f"{archive.name}.unpacked")
        if not unpacked.exists():  # The download manager's own unpacking needs TensorFlow.
            with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
                shutil.unpack_archive(archive, Path(scratch, "files"), "zip")
                Path(scratch, "files").rename(unpacked)
        return unpacked


class Audiomnist(Builder):
    HOMEPAGE = "https://github.com/soerenab/AudioMNIST"
    URL = f"{HOMEPAGE}/archive/master.zip"
    LAYOUT = layouts.audiomnist
    BUILDER_CONFIGS = _variants("N1", "N0.5", "N2", "N3", "N4", "N5", "N8")


class Birdclef2021(Builder):
    HOMEPAGE = "https://www.kaggle.com/c/birdclef-2021"
    LAYOUT = layouts.birdclef2021
    BUILDER_CONFIGS = _variants("xc")


class Esc50(Builder):
    HOMEPAGE = "https://github.com/karolpiczak/ESC-50"
    URL = f"{HOMEPAGE}/archive/master.zip"
    LAYOUT = layouts.esc50
    BUILDER_CONFIGS = _variants("all", "animals", "esc10")


class Fsdd(Builder):
    HOMEPAGE = "https://github.com/Jakobovski/free-spoken-digit-dataset"
    URL = f"{HOMEPAGE}/archive/master.zip"
    LAYOUT = layouts.fsdd
    BUILDER_CONFIGS = _variants("speakers")


class Goodsounds(Builder):
    HOMEPAGE = "https://zenodo.org/record/820937"
    URL = f"{HOMEPAGE}/files/good-sounds.zip"
    GIGABYTES = 13.9
    LAYOUT = layouts.goodsounds
    BUILDER_CONFIGS = _variants("notes")
    SECONDS = 1.0


BUILDERS = {builder.name: builder for builder in Builder.__subclasses__()}
