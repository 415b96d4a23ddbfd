import hashlib
import os
import signal
import subprocess
import sys

import pandas as pd
from absl import flags

from jaxaudio.cli import main


def jaxaudio(*args):
    """Runs the command in this process, and returns its exit status."""
    flags.FLAGS.unparse_flags()
    return main.main(main.parse(["jaxaudio", *map(str, args)]))


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job inherits SIG_IGN.


def process(*args, **env):
    command = [sys.executable, "-m", "jaxaudio", *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2"} | env
    begin = heed_ctrl_c if os.name == "posix" else None
    return subprocess.Popen(command, env=env, text=True, preexec_fn=begin, **pipes)


def digests(folder, pattern="*"):
    files = filter(os.path.isfile, folder.rglob(pattern))
    return {f.relative_to(folder): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}


def timeless(workdir):
    tables = {file.name: pd.read_csv(file) for file in workdir.glob("*.csv")}
    return {k: t.drop(columns="train_seconds", errors="ignore").to_csv() for k, t in tables.items()}
