"""Trouble for a cluster's jobs. Each writes a file `worker-PID`, and waits while `hold` exists."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import submitit


def pids(home):
    return [int(path.name.removeprefix("worker-")) for path in home.glob("worker-*")]


@contextlib.contextmanager
def one_killed_and_one_preempted(home):
    """Holds the two jobs that start meanwhile, until both have met their fate."""

    def trouble():
        try:
            deadline = time.monotonic() + 240
            while len(pids(home)) != 2:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            killed, preempted = map(psutil.Process, pids(home))
            killed.kill()
            preempted.send_signal(submitit.JobEnvironment._usr_sig())
            preempted.wait(60)
        finally:
            (home / "hold").unlink()

    (home / "hold").touch()
    with ThreadPoolExecutor() as pool:
        done = pool.submit(trouble)
        yield
        done.result()
