"""Every number in a config has a range, taken from the recipes and modules themselves."""

import pkgutil

import pytest

from jaxaudio import configs
from jaxaudio.augment import catalogue
from jaxaudio.errors import UserError
from jaxaudio.run import config, networks, schema
from tests.cli.commands import jaxaudio


def numeric_keys():
    """Yields a recipe, the overrides that make a key exist in it, the key and its type."""
    for found in pkgutil.iter_modules(configs.__path__):
        recipe = config.load(found.name)
        for key in config.flatten(recipe.to_dict()):
            section, _, leaf = key.rpartition(".")
            kind = (recipe[section] if section else recipe).as_configdict().get_type(leaf)
            if not key.startswith("augment.") or found.name == "default":
                yield found.name, {}, key, kind
    for section, known in networks.BUILT_IN.items():
        for name in known:
            chosen = {section: {"name": name}}
            for option, kind in config._options(config.load("default", chosen), section).items():
                yield "default", chosen, f"{section}.{option}", kind
    for name in catalogue.SECTIONS:
        yield "default", {}, f"augment.{name}.amounts", tuple
        yield "default", {}, f"augment.{name}.probability", float


def test_every_number_is_refused_when_it_is_absurd():
    seen = set()
    for recipe, chosen, key, kind in numeric_keys():
        if kind in (str, bool, object) or key in seen or not isinstance(kind, type):
            continue
        seen.add(key)
        for text in ("nan", "inf", "1e999", "-99999999999", "99999999999"):
            with pytest.raises(UserError, match=f"config.{key} (is|cannot be)"):
                config.load(recipe, chosen | {key: text})
    assert (
        seen >= schema.RANGES.keys()
        and {f"jaxaudio.augment.{name}" for name in schema.AMOUNTS} == catalogue.FUNCTIONS
    )


@pytest.mark.parametrize(
    "key,value,message",
    [
        ("frontend.high_hz", 0.001, "between 5 and"),
        ("frontend.high_hz", 5000, "above half the sample rate"),
        ("model.filters", 0, "between 1 and 4096"),
        ("data.sample_rate", 16, "between 100 and"),
        ("model.depth", 100, "between 0 and 32"),
        ("model.head", "max", "Use flatten, mean_max"),
        ("model.pool", 4096, "more than the image's"),
        ("augment.mixup.amounts", 0, "between 0.001 and"),
        ("data.clip_seconds", 0.0001, "the limits are 16 and"),
        ("data.clip_seconds", 500, "longest recording lasts 0.1 s"),
        ("data.channel", 0, "between 1 and"),
    ],
)
def test_a_slip_is_refused_before_anything_is_written(
    tmp_path, write_tones, capsys, key, value, message
):
    tones = write_tones(tmp_path / "tones")
    assert jaxaudio("train", tones, f"--config.{key}={value}", "--workdir", tmp_path / "run") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_stored_value_that_is_out_of_range_today_still_opens():
    stored = config.load("thesis_raw").to_dict()
    stored["model"]["depth"] = 50
    assert config.change(config.restore(stored), {"num_seeds": 1}).model.depth == 50
