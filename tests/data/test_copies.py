import json

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from scipy import ndimage

from jaxaudio import api
from jaxaudio.data import copies, prints
from jaxaudio.errors import UserError
from jaxaudio.run import config, job
from tests.cli.commands import jaxaudio
from tests.data.encoding import encode, write

RATE = 16_000
T = np.arange(2 * RATE) / RATE
CALLS = {
    "steady": np.sin(2 * np.pi * 3000 * T),
    "chirps": np.sin(2 * np.pi * 3000 * T) * (T * 8 % 1 < 0.4),
    "song": sum(np.sin(k * 2 * np.pi * (400 * T + 100 * T**2)) / k for k in range(1, 6)),
}


def recorded(call, seed, noise=0.01):
    return (0.2 * call + noise * np.random.default_rng(seed).standard_normal(len(T))).astype("f")


def sets(*sounds):
    each = {f"{n:03}": prints.of_wave([w], rate, len(w)) for n, (w, rate) in enumerate(sounds)}
    return pd.factorize(copies.originals(each))[0].tolist()


@pytest.mark.parametrize("seed", range(6))
def test_any_gain_rate_and_excerpt_is_a_copy_and_the_same_call_in_other_noise_is_not(seed):
    rng, call = np.random.default_rng(seed), [*CALLS.values()][seed % 3]
    wave, rate = recorded(call, seed), int(rng.choice([4000, 11_025, 44_100, 96_000]))
    excerpt = rng.uniform(-3, 3) * wave[rng.integers(RATE) :][:RATE]
    other = recorded(call, seed + 100)
    assert sets((wave, RATE), (soxr.resample(excerpt, RATE, rate), rate), (other, RATE)) == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize("duty", [1, 0.4])
def test_beeps_without_any_noise_are_not_copies(duty):
    beeps = [np.sin(2 * np.pi * (1000 + 7 * n) * T + n) * (duty > T * 8 % 1) for n in range(4)]
    assert sets(*[(beep.astype("f"), RATE) for beep in beeps]) == [0, 1, 2, 3]


def test_cuts_that_share_only_their_margins_are_not_copies():
    wave = recorded(CALLS["song"], 0)
    assert sets((wave[:18_000], RATE), (wave[14_000:], RATE)) == [0, 1]


def test_many_copies_make_one_set_and_silence_or_a_few_samples_none():
    wave = recorded(CALLS["song"], 0)
    odd = [(np.zeros(RATE, "f"), RATE)] * 2 + [(wave[:9], RATE)]
    assert sets(*[(wave[100 * n :], RATE) for n in range(20)], *odd) == [0] * 20 + [1, 2, 3]


def test_a_print_does_not_depend_on_the_blocks_that_a_file_is_read_in():
    wave = recorded(CALLS["song"], 0)
    whole = prints.of_wave([wave], RATE, len(wave))
    np.testing.assert_array_equal(prints.of_wave(np.split(wave, [5, 9999]), RATE, len(wave)), whole)


def test_the_greatest_value_nearby_is_scipys():
    values = np.random.default_rng(0).random((30, 7))
    want = ndimage.maximum_filter1d(values, 9, axis=0, mode="nearest")
    np.testing.assert_array_equal(prints._nearby(np.maximum, values, 4), want)


@pytest.mark.parametrize("name", ["insects", "bengalese-finch"])
def test_steady_insects_and_one_birds_like_syllables_are_not_merged(name, real_data):
    originals = api.load_data(real_data / name).originals()
    assert originals.is_unique and len(originals) > 190


@pytest.fixture
def data(tmp_path):
    for seed in range(12):
        name = ["song", "chirps"][seed % 2]
        write(tmp_path / f"data/{name}/{seed}.wav", recorded(CALLS[name], seed))
    return tmp_path / "data"


def test_a_copy_shares_its_group_and_inspect_names_it(data, tmp_path, capsys):
    encode(data / "chirps/again.mp3", soundfile.read(data / "song/0.wav")[0], RATE, "mp3")
    ready = job.prepare(config.load("quick"), api.load_data(data))
    groups = ready.clips.set_index("path").group
    assert groups["chirps/again.mp3"] == groups["song/0.wav"] and groups.nunique() == 12
    assert any("a copy or an excerpt of another" in note for note in ready.notes)
    assert jaxaudio("inspect", data, "--json", "--output", tmp_path / "a.html") == 0
    (problem,) = json.loads(capsys.readouterr().out)["problems"]
    assert "again.mp3" in problem["problem"] and "under two labels" in problem["problem"]


def test_evaluate_leaves_out_a_louder_excerpt_of_what_was_trained_on(data, tmp_path):
    model = api.train(data, tmp_path / "run", "quick")
    write(tmp_path / "new/song/louder.flac", 2 * soundfile.read(data / "song/0.wav")[0][999:])
    write(tmp_path / "new/song/fresh.flac", recorded(CALLS["song"], 50))
    found = api.evaluate(model, tmp_path / "new")
    assert found.predictions.path[found.predictions.counted].tolist() == ["song/fresh.flac"]
    assert "such as song/louder.flac" in found.notes[-1]


def test_a_background_that_holds_a_clip_is_left_out(data, tmp_path):
    clip = soundfile.read(data / "song/0.wav")[0]
    write(tmp_path / "more/long.wav", np.concatenate([recorded(0, 60), clip, recorded(0, 61)]))
    changes = {"augment.online": "background", "augment.background.folder": str(tmp_path / "more")}
    recipe = config.load("scratch", changes)
    with pytest.raises(UserError, match="share sound with the data"):
        job.prepare(recipe, api.load_data(data))
    write(tmp_path / "more/wind.wav", recorded(0, 62))
    assert any("long.wav" in note for note in job.prepare(recipe, api.load_data(data)).notes)
