"""A run folder is data, and changed code is never given old results."""

import json
import shutil
import sys
import types
from pathlib import Path

import huggingface_hub
import pytest

from jaxaudio import api
from jaxaudio.errors import UserError
from jaxaudio.frontends import pretrained
from jaxaudio.storage import code, manifests, trust
from tests import stand_ins
from tests.cli.commands import jaxaudio, process
from tests.data.encoding import calls, write

STORED = Path(__file__).parents[1] / "stored"
NET = """
import flax.linen as nn, jax.numpy as jnp
import helper

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x):
        start = nn.initializers.normal(0.1)
        return nn.Dense(self.num_classes, kernel_init=start)(helper.roughness(x))
"""
HELPER = """
import jax, jax.numpy as jnp
FLOOR = 1e-6

@jax.jit
def roughness(x):
    return jnp.log(jnp.diff(x, axis=1).var(axis=1) + FLOOR)
"""
SMALL = {"ear.file": "", "num_seeds": 1, "data.num_folds": 2, "train.epochs": 2}


@pytest.fixture(autouse=True)
def a_new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr(trust, "_in_this_process", set())
    pretrained._from_hub.cache_clear()


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Writes the user's modules, and forgets any that were imported before."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def save(net=NET, helper=HELPER):
        for name, text in {"own_net": net, "helper": helper}.items():
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)

    save()
    return save


@pytest.fixture
def tones(tmp_path, write_tones):
    return write_tones(tmp_path / "tones")


def edited(tmp_path, section, values):
    """A run as a stranger might send it."""
    run = shutil.copytree(STORED / "v1-default", tmp_path / "run")
    manifest = json.loads((run / "run.json").read_text())
    manifest["config"][section] = values
    (run / "run.json").write_text(json.dumps(manifest))
    return run


@pytest.mark.parametrize(
    "section,values",
    [
        ("frontend", {"name": "numpy:savez", "file": "x.npz"}),
        ("frontend", {"name": "trap"}),
        ("frontend", {"name": "pretrained", "file": "a.onnx", "prepare": "trap:f"}),
        ("frontend", {"name": "jaxaudio.storage.files:write"}),
        ("model", {"name": "trap.Net"}),
    ],
)
def test_a_strangers_run_calls_nothing_that_it_names(
    tmp_path, monkeypatch, capsys, section, values
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("raise SystemExit('It was imported.')")
    run, wave = edited(tmp_path, section, values), write(tmp_path / "d/x/a.wav", calls())
    commands = [["predict", wave], ["evaluate", "d"], ["saliency", wave], ["invariance"]]
    for name, *rest in commands:
        output = ["--output", "out"] * (name != "invariance")
        assert jaxaudio(name, run, *rest, *output) == 2
        assert "code that is not part of jaxaudio" in capsys.readouterr().err
    with pytest.raises(UserError, match="--trust"):
        api.load_run(run)
    assert jaxaudio("report", run) == 0 and not Path("x.npz").exists()


def test_an_augmentation_needs_trust_only_where_it_would_run(tmp_path, capsys):
    augment = json.loads((STORED / "v1-default/run.json").read_text())["config"]["augment"]
    run = edited(tmp_path, "augment", augment | {"snr": {"function": "os:system", "amounts": [1]}})
    assert api.load_run(run).networks == 2
    assert jaxaudio("invariance", run) == 2 and "'os:system'" in capsys.readouterr().err


@pytest.mark.slow
def test_own_code_loads_for_who_trained_it_or_agrees_and_only_while_unchanged(
    own, tones, tmp_path, monkeypatch
):
    def train():
        overrides = SMALL | {"model": {"name": "own_net:Net"}}
        return api.train(tones, tmp_path / "run", "thesis_raw", overrides)

    train()
    trust._in_this_process.clear()
    own()
    assert train().networks == 2
    own(net=f"# A comment.\n{NET}")
    assert api.load_run(tmp_path / "run").networks == 2

    own(helper=HELPER.replace("jnp.log", "jnp.sqrt"))
    with pytest.raises(UserError, match="another version of your own code"):
        train()
    with pytest.raises(UserError, match=r"own_net:Net has changed since .* other answers"):
        api.load_run(tmp_path / "run")

    own()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    with pytest.raises(UserError, match="'own_net:Net'"):
        api.load_run(tmp_path / "run")
    options = "--trust=own_net:Net", "--output", tmp_path / "a.csv"
    assert jaxaudio("predict", tmp_path / "run", tones, *options) == 0


def test_a_strangers_file_is_not_trusted_for_having_the_name_of_ones_own(
    own, tmp_path, monkeypatch
):
    trust.remember(["own_net:Net"])
    trust.require(tmp_path, ["own_net:Net"], [])
    (tmp_path / "run").mkdir()
    shutil.copy(tmp_path / "own_net.py", tmp_path / "run")
    monkeypatch.syspath_prepend(tmp_path / "run")
    with pytest.raises(UserError, match="not part of jaxaudio"):
        trust.require(tmp_path, ["own_net:Net"], [])


@pytest.mark.parametrize("name", ["own_net:Net", "own_net.Net"])
@pytest.mark.parametrize(
    "old,new",
    [
        ("1e-6", "1e-3"),
        ("jnp.log", "jnp.abs"),
        ("normal(0.1)", "normal(0.2)"),
        ("int\n", "int = 2\n"),
    ],
)
def test_any_change_to_what_a_name_reaches_changes_its_digest(own, name, old, new):
    before = code.digest(name)
    own()
    assert code.digest(name) == before
    own(NET.replace(old, new), HELPER.replace(old, new))
    assert code.digest(name) != before


def test_a_notebooks_class_has_a_digest_though_it_has_no_file(monkeypatch):
    def digest(cell):
        monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
        exec(cell, vars(notebook))
        return code.digest("__main__:Net")

    cell = HELPER + NET.replace("import helper", "").replace("helper.", "")
    assert digest(cell) == digest(f"other = 3\n{cell}") != digest(cell.replace("1e-6", "1e-5"))


@pytest.mark.parametrize(
    "text",
    [
        "K = types.SimpleNamespace(f=lambda: {})",
        "K = jax.custom_vjp(lambda x: x); K.defvjp(lambda x: (x, 0), lambda _, g: (g * {},))",
        "K = nn.Sequential([lambda x: x * {}])",
        "class B(nn.Module):\n  def __call__(self, x): return x * {}\nK = nn.remat(B)",
        "class B:\n  def __getitem__(self, i): return {}\nK = B()",
        "@dataclasses.dataclass(slots=True)\nclass B:\n  n: int\nK = B({})",
        "K = np.random.default_rng({})",
        "K = jax.random.key({})",
        "def K(): pass\nK.rate = {}",
        "a, b = [], [0]\nK = a, b, (a, b)[{} - 1]",
    ],
)
def test_a_change_is_noticed_in_whatever_holds_it(own, text):
    def digest(number):
        imports = "import dataclasses, types, jax, numpy as np, flax.linen as nn"
        own(
            net="import helper\ndef f(): return helper.K",
            helper=f"{imports}\n{text.format(number)}",
        )
        return code.digest("own_net:f")

    assert digest(1) == digest(1) != digest(2)


@pytest.mark.slow
def test_a_run_of_own_code_is_the_same_run_in_another_process(own, tones, tmp_path):
    overrides = SMALL | {"model": {"name": "own_net:Net"}}
    api.train(tones, tmp_path / "run", "thesis_raw", overrides)
    (tmp_path / "mine.py").write_text(
        "from jaxaudio.run import config\n"
        f"def get_config(): return config.load('thesis_raw', {overrides}).as_configdict()"
    )
    running = process(
        "train", tones, "--config", tmp_path / "mine.py", "--workdir", tmp_path / "run"
    )
    assert "Accuracy" in running.communicate()[0]


@pytest.mark.slow
def test_a_network_is_pinned_and_is_downloaded_only_when_agreed(tones, tmp_path, monkeypatch):
    file, asked = tmp_path / "snapshots/c0ffee/onnx/a.onnx", []

    def download(repository, name, *, revision, local_files_only):
        if not file.exists():
            if local_files_only:
                raise FileNotFoundError(name)
            asked.append((repository, name, revision))
            stand_ins.write_onnx(file, 160_000)
        return str(file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    run, pinned = tmp_path / "run", "hf://ann/net@c0ffee/onnx/a.onnx"
    api.train(tones, run, "pretrained", SMALL | {"frontend.file": "hf://ann/net/onnx/a.onnx"})
    assert manifests.read(run / "run.json")["network"]["file"] == pinned

    file.unlink()
    pretrained._from_hub.cache_clear()
    with pytest.raises(UserError, match=f"{pinned}', which is not on this machine"):
        api.load_run(run)
    assert api.load_run(run, trust=pinned).networks == 2
    assert asked == [("ann/net", "onnx/a.onnx", None), ("ann/net", "onnx/a.onnx", "c0ffee")]

    stand_ins.write_onnx(file, 160_000, gain=2.0)
    with pytest.raises(UserError, match="is not the network that"):
        api.load_run(run)
    stand_ins.write_onnx(run / "a.onnx", 160_000)
    assert api.load_run(run).networks == 2
