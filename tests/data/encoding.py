"""Writes sound as phones, cameras and recorders do."""

import struct

import av
import numpy as np
import soundfile


def encode(path, wave, rate, codec, *, bit_rate=None, video=False, options=None, tags=None):
    wave = np.asarray(wave, np.float32).reshape(len(wave), -1)
    layout = "mono" if wave.shape[1] == 1 else "stereo"
    with av.open(path, "w", options=options or {}) as container:
        container.metadata.update(tags or {})
        pictures = container.add_stream("mpeg4", 5, width=16, height=16) if video else None
        sound = container.add_stream(codec, rate, layout=layout) if codec else None
        if sound:
            sound.bit_rate = bit_rate or 64_000
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(wave.T), "fltp", layout)
            frame.sample_rate, frame.pts = rate, 0
            container.mux([*sound.encode(frame), *sound.encode()])
        if pictures:
            container.mux([*pictures.encode(av.VideoFrame(16, 16)), *pictures.encode()])
    return path


def write(path, wave, rate=16_000, *options, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate, *options, **more)
    return path


def add_chunk(path, name, content):
    content += b"\0" * (len(content) % 2)
    data = path.read_bytes() + name + struct.pack("<I", len(content)) + content
    path.write_bytes(data[:4] + struct.pack("<I", len(data) - 8) + data[8:])
    return path


def add_guano(path, *lines):
    return add_chunk(path, b"guan", "\n".join(["GUANO|Version: 1.0", *lines]).encode())


def claim_flac_length(path, samples):
    data = path.read_bytes()
    fields = int.from_bytes(data[18:26], "big") >> 36 << 36 | samples
    path.write_bytes(data[:18] + fields.to_bytes(8, "big") + data[26:])
    return path


def calls(rate=16_000, seconds=10, events=((2, 1000), (6, 3000)), seed=0, level=0.3):
    """Faint noise, and for each event a tone of one second."""
    wave = np.random.default_rng(seed).normal(0, 0.01, round(seconds * rate))
    t = np.arange(rate) / rate
    fade = np.minimum(1, np.minimum(t, 1 - t) / 0.02)
    for start, hz in events:
        wave[start * rate : (start + 1) * rate] += level * fade * np.sin(2 * np.pi * hz * t)
    return wave
