import re
from pathlib import Path

import pytest

from jaxaudio.errors import UserError
from jaxaudio.run import config, schema


def test_overrides_take_the_type_of_their_key():
    text = {"num_seeds": "3", "data.clip_seconds": "2", "frontend.standardize": "False"}
    got = config.load("thesis_mel", text)
    assert (got.num_seeds, got.data.clip_seconds, got.frontend.standardize) == (3, 2.0, False)


@pytest.mark.parametrize(
    "name,overrides,message",
    [
        ("thesis", {}, "no config 'thesis'. Use .*default, .*thesis_mel, thesis_raw"),
        ("absent.py", {}, "absent.py does not exist"),
        ("default", {"train.epoch": "3"}, "Did you mean config.train.epochs"),
        ("default", {"train": "3"}, "no key config.train"),
        ("default", {"train.epochs": "many"}, "config.train.epochs cannot be 'many'"),
        ("default", {"num_seeds": "0"}, "config.num_seeds is 0. Set it between 1"),
        ("default", {"data.clip_seconds": "nan"}, "config.data.clip_seconds is nan"),
    ],
)
def test_mistakes_are_named(name, overrides, message):
    with pytest.raises(UserError, match=message):
        config.load(name, overrides)


@pytest.mark.parametrize("body", ["1 / 0", "None", "{'num_seeds': 1}", "ConfigDict()"])
def test_a_broken_config_file_is_named(tmp_path, body):
    file = tmp_path / "mine.py"
    file.write_text(f"from ml_collections import ConfigDict\ndef get_config(): return {body}")
    with pytest.raises(UserError, match=r"mine\.py"):
        config.load(str(file))


def test_a_misspelt_key_in_a_config_file_is_not_ignored(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "from jaxaudio.configs import default\n"
        "def get_config():\n"
        "    config = default.get_config()\n"
        "    config.train.epoch = 3\n"
        "    return config\n"
    )
    with pytest.raises(UserError, match=r"mine\.py.*Did you mean config\.train\.epochs"):
        config.load(str(file))


def test_a_config_file_may_leave_out_keys_that_may_stay_unset(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "from jaxaudio.configs import default\n"
        "def get_config():\n"
        "    config = default.get_config()\n"
        "    del config.train.dtype\n"
        "    return config\n"
    )
    assert config.load(str(file)) == config.load("default")
    assert config.load(str(file), {"train.dtype": "bfloat16"}).train.dtype == "bfloat16"
    with pytest.raises(UserError, match="Use float32 or bfloat16"):
        config.load(str(file), {"train.dtype": "half"})


def test_a_new_name_keeps_the_keys_that_it_takes_and_has_its_own():
    overrides = {"frontend.bins_per_octave": "12", "frontend.name": "cqt"}
    found = config.load("thesis_mel", overrides).frontend.to_dict()
    assert found == {"name": "cqt", "hop": 256, "standardize": True, "bins_per_octave": 12}


def test_the_keys_of_a_users_own_front_end_are_not_judged():
    own = {"name": "mine:Own", "window": "hann", "layers": 9}
    assert config.load("default", {"frontend": own}).frontend.to_dict() == own


def test_the_manuals_table_of_keys_is_the_schema():
    manual = (Path(__file__).parents[2] / "docs/reference/configs.md").read_text("utf-8")
    rows = {
        row[0]: row[1:] for row in re.findall(r"(?m)^\| `(\S+)` \|(.*)\|(.*)\| (.*) \|$", manual)
    }
    recipes = config.load("default"), config.load("thesis_raw")
    for name, key in schema.KEYS.items():
        *shown, meaning = rows[name]
        assert meaning == key.meaning
        for text, recipe in zip(shown, recipes, strict=True):
            if name != "augment.online":  # It is too long to show.
                assert text.strip(" `") == ("" if recipe[name] is None else str(recipe[name]))
    assert {name for name in rows if name.startswith(("data.", "train."))} <= {*schema.KEYS}
