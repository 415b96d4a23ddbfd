import base64
import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import soundfile

from jaxaudio import api
from jaxaudio.errors import UserError
from jaxaudio.review import clips, learner, server
from jaxaudio.review.desk import Conflict, Desk
from jaxaudio.review.judgements import Judgement
from jaxaudio.storage import files
from tests import seasons


@pytest.fixture
def desk(tmp_path):
    return Desk.of(seasons.season(tmp_path))


def rows(desk, queue, count=100, label="owl"):
    return [own["row"] for own in desk.upcoming(label, queue, count)["items"]]


def saved(desk):
    return pd.read_csv(desk.ledger.path, dtype=str, keep_default_na=False)


def again(desk):
    return Desk.of(desk.ledger.path.with_name("found.csv"))


def truths(desk):
    return {row: own.truth for row, own in desk.ledger.verdicts.items()}


def test_each_queue_has_its_order(desk):
    scores = desk.rows.score
    assert scores[rows(desk, "best")].is_monotonic_decreasing
    assert (scores[rows(desk, "improve")] - 0.5).abs().is_monotonic_increasing
    strata = np.digitize(scores, [0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
    assert sorted(strata[rows(desk, "measure", len({*strata}))]) == sorted({*strata})
    assert rows(desk, "measure") == rows(again(desk), "measure")


def test_presence_shows_a_days_next_best_only_until_one_is_confirmed(desk):
    by_day = desk.rows.sort_values("score", ascending=False).groupby("recording")
    first, second = ([int(own.index[n]) for _, own in by_day] for n in (0, 1))
    assert rows(desk, "presence", 4) == first
    desk.judge([Judgement(first[0], "owl"), Judgement(first[1], "background")], "presence")
    assert rows(desk, "presence", 3) == [*first[2:], second[1]]


def test_only_the_sample_feeds_the_estimate_and_it_takes_in_rows_that_it_passes(desk):
    order = rows(desk, "measure")
    desk.judge([Judgement(order[0], "owl"), Judgement(order[30], "owl")], "best")
    assert desk.measured("owl", 0.9)["upwards"][0]["sampled"] == 0
    step = desk.judge([Judgement(order[1], "background")], "measure")["step"]
    assert desk.measured("owl", 0.9)["upwards"][0]["sampled"] == 2
    desk.undo(step)
    assert saved(desk).queue.tolist() == ["best", "best"]


def test_a_card_that_is_added_later_is_missed_from_the_sample_and_comes_first(desk, tmp_path):
    desk.judge([Judgement(row, "owl") for row in rows(desk, "measure", 24)], "measure")
    table = pd.read_csv(tmp_path / "found.csv")
    seasons.record(tmp_path / "cards/west/new.wav", 24)
    pd.concat(
        [table.assign(path="cards/west/new.wav", start_s=table.index / 4, end_s=20), table]
    ).to_csv(tmp_path / "found.csv", index=False)
    later = again(desk)
    assert len(truths(later)) == 24 and later.measured("owl", 0.9)["left_out"] > 10
    assert max(rows(later, "measure", 10)) < len(table)


@pytest.mark.parametrize("label", ["=cmd|x", "no", "1", 'a"b;c', "007", "ミミズク"])
def test_any_new_label_comes_back_as_itself_also_for_training(desk, label):
    desk.judge([Judgement(3, label)], "best")
    assert truths(again(desk)) == {3: label} and not saved(desk).verdict[0].startswith("=")
    assert api.load_data(desk.ledger.path).clips.label.tolist() == [label]


def test_dragged_bounds_are_trained_on_and_the_row_is_still_known(desk):
    desk.judge([Judgement(0, "OWL", bounds=[0.75, 1.75, 900, 1100])], "best")
    assert again(desk).items([0])["items"][0]["bounds"] == [0.75, 1.75, 900, 1100]
    clip = api.load_data(desk.ledger.path).clips.iloc[0]
    assert (clip.label, clip.start, clip.stop) == ("owl", 6000, 14000)


def test_a_spreadsheets_rows_and_columns_are_kept_as_they_were(desk):
    name = "cards/north/20240501_213000.wav"
    own = f'Mine\nPath;Start_s;End_s;Label;Verdict;Notes\n{name};1;1,5;owl;Y;"two\nlinés"\n'
    own += f"{name};2;2,5;owl;;later\ngone.wav;1;2;owl;no;\n"
    desk.ledger.path.write_bytes(own.encode("cp1252"))
    desk.judge([Judgement(1, "background"), Judgement(2, "unsure")], "best")
    text = desk.ledger.path.read_text("utf-8")
    assert all(part in text for part in ("Mine\n", ';Y;"two\nlinés"\n', "gone.wav;1;2;owl;no;"))
    assert truths(again(desk)) == {0: "owl", 1: "background", 2: "unsure"}
    assert ";no;later;" in text and text.count("later") == 1
    desk.undo(0)
    assert ";;later;" in desk.ledger.path.read_text("utf-8") and truths(again(desk)) == {0: "owl"}


def test_two_servers_lose_nothing_of_each_other(desk):
    desks = [desk, again(desk)]
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda row: desks[row % 2].judge([Judgement(row, "owl")], "best"), range(16))]
    assert sorted(truths(again(desk))) == [*range(16)]
    with pytest.raises(Conflict, match="since said “owl”"):
        desks[1].judge([Judgement(20, "owl"), Judgement(0, "background")], "best")
    assert len(saved(desk)) == 16


def test_a_verdict_that_cannot_be_written_is_not_counted(desk, monkeypatch):
    desk.judge([Judgement(0, "owl")], "best")
    monkeypatch.setattr(files.os, "fsync", lambda _: open("/", "w"))  # noqa: PTH123, SIM115
    with pytest.raises(OSError):
        desk.judge([Judgement(1, "owl")], "best")
    assert truths(desk) == truths(again(desk)) == {0: "owl"}


def test_training_refuses_another_cards_file_at_the_same_path(desk, tmp_path):
    desk.judge([Judgement(0, "owl")], "best")
    seasons.record(tmp_path / "cards/north/20240501_213000.wav", 24)
    with pytest.raises(UserError, match="is not the recording that was reviewed"):
        api.load_data(desk.ledger.path)


def test_recordings_that_have_moved_are_found_and_those_that_are_gone_are_passed_over(
    desk, tmp_path
):
    (home := tmp_path / "tables").mkdir()
    shutil.copy(tmp_path / "found.csv", home)
    with pytest.raises(UserError, match="None of the recordings"):
        Desk.of(home / "found.csv")
    moved = Desk.of(home / "found.csv", [tmp_path / "cards"])
    moved.judge([Judgement(47, "owl")], "best")
    assert api.load_data(moved.ledger.path).clips.file[0].parent.name == "south"

    (tmp_path / "cards/north/20240501_213000.wav").unlink()
    upcoming = again(desk).upcoming("owl", "best", 100)
    assert (len(upcoming["items"]), upcoming["missing"]) == (36, 12)


def decoded(uri):
    return io.BytesIO(base64.b64decode(uri.partition(",")[2]))


@pytest.mark.parametrize("has_band", [True, False])
@pytest.mark.parametrize(
    "rate,hz,seconds,speed", [(384_000, 50_000, 0.01, 0.1), (8000, 1000, 0.5, 1), (250, 20, 1, 32)]
)
def test_a_call_is_drawn_where_it_is_and_played_where_people_hear(
    rate, hz, seconds, speed, has_band, tmp_path
):
    start = 1 if rate > 250 else 20
    file = seasons.record(tmp_path / "a.wav", 2 * start, rate, [(start, start + seconds, hz)])
    span = clips.Span(
        file, float(start), float(start + seconds), *[0.9 * hz, 1.1 * hz][: 2 * has_band]
    )
    made = clips.clip(span, clips.Usual(float(seconds), 2.0 * hz if has_band else np.nan))
    wave, played = soundfile.read(decoded(made["sound"]))
    assert np.abs(np.fft.rfft(wave)).argmax() * played / len(wave) == pytest.approx(
        hz * speed, 0.02
    )
    dark = np.asarray(PIL.Image.open(decoded(made["picture"])))[::-1] < 60
    row, column = np.median(np.nonzero(dark), axis=1) / dark.shape
    assert row * made["top_hz"] == pytest.approx(hz, 0.1)
    middle_s = made["from_s"] + column * (made["to_s"] - made["from_s"])
    assert middle_s == pytest.approx(start + seconds / 2, abs=seconds / 5)


def test_a_refit_puts_the_calls_first_whatever_their_scores(desk):
    with pytest.raises(UserError, match="needs 2 confirmed and 2 rejected"):
        desk.refit("owl")
    desk.judge([Judgement(row, ["owl", "background"][row % 2]) for row in range(12)], "best")
    sample = rows(desk, "measure")
    assert desk.refit("owl") == {"verdicts": 12, "reordered": 36}
    assert np.mean([row % 2 == 0 for row in rows(desk, "best", 18)]) > 0.85
    assert rows(desk, "measure") == sample


def test_an_ear_that_knows_nothing_does_not_undo_good_scores():
    rng = np.random.default_rng(0)
    scores = rng.random(400)
    chances = learner.chances(rng.standard_normal((400, 500)), scores, scores[:100] > 0.5)
    assert ((chances > 0.5) == (scores > 0.5))[100:].mean() > 0.8


def test_only_its_own_page_gets_an_answer(desk):
    client, home = server.app(desk, "secret").test_client(), "http://127.0.0.1:5000"
    verdict = {"items": [{"row": 0, "truth": "owl"}], "queue": "best", "least": 0}

    def status(path="/secret/api/judge", base_url=home, **options):
        return client.post(path, base_url=base_url, **options or {"json": verdict}).status_code

    assert status("/guess/api/judge") == 404
    assert status(base_url="http://other.example:5000") == 400
    assert status(json=verdict, headers={"Origin": "http://127.0.0.1:6000"}) == 403
    assert status(data=str(verdict), content_type="text/plain") == 415
    assert status("/secret/api/clip", json={"row": -1}) == 400
    assert client.get("/secret/../desk.py", base_url=home).status_code == 404
    assert not desk.ledger.path.exists()
    assert status(json=verdict, headers={"Origin": home}) == 200 and len(saved(desk)) == 1


def test_it_listens_on_loopback_only(desk):
    running = server.start(desk)
    assert running.server.socket.getsockname()[0] == "127.0.0.1"
    running.server.close()
