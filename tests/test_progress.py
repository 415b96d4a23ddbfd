import time

from jaxaudio import progress


def test_a_log_gets_whole_lines_and_few(capsys, monkeypatch):
    clock = [time.time()]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])
    with progress.bar("Training", 600) as bar:
        for _ in range(600):
            clock[0] += 1
            bar.update()
    log = capsys.readouterr().err
    assert "\r" not in log and len(log.splitlines()) == 11
    assert log.splitlines()[5] == "Training  50%: 05:00 gone, 05:00 left"
