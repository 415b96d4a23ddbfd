import datetime
import shutil
import subprocess
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxaudio import api
from jaxaudio.errors import UserError
from jaxaudio.review.desk import Desk
from jaxaudio.review.judgements import Judgement
from jaxaudio.survey import sun
from tests import seasons
from tests.cli.commands import digests, jaxaudio

STORED = Path(__file__).parents[1] / "stored"
VERDICTS = "path,start_s,end_s,label,score,verdict"
A, B = "north/20240501_235900.wav", "south/20240503_060000.wav"


@pytest.fixture
def found(tmp_path):
    """A runs over midnight. A third recording has no detection, and south has no other."""
    for name, seconds in [(A, 180), (B, 36), ("north/20240503_060000.wav", 72)]:
        seasons.record(tmp_path / "cards" / name, seconds, rate=500)
    rows = [(A, 10, 11, "owl", 0.9), (A, 70, 71, "owl", 0.6), (A, 80, 81, "owl", 0.3)]
    rows += [(B, 5, 6, "frog", 0.7)]
    return seasons.table(tmp_path / "found.csv", [(f"cards/{r[0]}", *r[1:]) for r in rows])


def history(survey, label="owl"):
    own = survey.history[survey.history.label == label]
    own = own.assign(date=own.date.dt.day, hours=(own.hours * 3600).round())
    return own.drop(columns="label").to_numpy().tolist()


def survey(found, **options):
    return api.survey(found, found.parent / "cards", **options)


def test_a_day_with_nothing_heard_is_a_zero_and_one_not_recorded_has_no_row(found):
    assert history(survey(found)) == [
        ["north", 1, 60, 1, 0],
        ["north", 2, 120, 2, 0],
        ["north", 3, 72, 0, 0],
        ["south", 3, 36, 0, 0],
    ]
    hourly = survey(found).hourly.query("label == 'owl'")
    assert hourly[["hour", "detections"]].to_numpy().tolist() == [[0, 2], [6, 0], [23, 1]]
    np.testing.assert_allclose(hourly.hours * 3600, [120, 108, 60])


def test_a_table_alone_cannot_tell_a_silent_recording_from_one_not_analysed(found):
    with pytest.raises(UserError, match=r"1 recordings in .* have no row.*--audio="):
        api.survey(found)


def test_a_night_can_be_one_day(found):
    assert history(survey(found, day_starts=12))[:2] == [
        ["north", 1, 180, 3, 0],
        ["north", 2, 72, 0, 0],
    ]


def test_verdicts_and_each_classs_threshold_apply(found):
    said = [
        (A, 10, 11, "owl", 0.9, "no"),
        (A, 80, 81.0, "owl", 0.3, "Yes"),
        (B, 5, 6, "frog", 0, "Owl"),
    ]
    said += [(A, 99, 100, "owl", 0.5, "yes")]
    rows = [(f"cards/{row[0]}", *row[1:]) for row in said]
    seasons.table(found.with_name("found.verdicts.csv"), rows, VERDICTS)
    own = survey(found, thresholds={"owl": 0.65})
    assert [row[3:] for row in history(own)] == [[0, 0], [1, 1], [0, 0], [1, 1]]
    assert own.by_class.detections.tolist() == [0, 2] and "1 verdicts" in own.notes[0]
    assert own.by_class.corrected.tolist() == [0, 2]


def test_a_column_of_verdicts_in_the_table_itself_applies(found):
    lines = found.read_text().splitlines()
    found.write_text("\n".join([VERDICTS, lines[1] + ",no", lines[2] + ",yes", *lines[3:]]))
    assert [row[3:] for row in history(survey(found))][:2] == [[0, 0], [2, 1]]


def test_deployments_give_sites_positions_and_zones(found):
    deployments = found.with_name("sites.csv")
    deployments.write_text(
        "Our sites\nSite;Folder;Start;End;Lat;Long;Time zone\n"
        "Oak;NORTH;1 May 2024;01.05.2024;51,5;-0,1;Europe/London\nAsh;north;2024-05-02;NA;;;\n"
    )
    own = survey(found, deployments=deployments)
    assert [row[:2] for row in history(own)] == [["Ash", 3], ["Oak", 1], ["Oak", 2]]
    assert "in no deployment: 1" in own.notes[0] and own.by_class.detections.tolist() == [0, 3]
    assert sun.hours(own.recordings).site.tolist() == ["Oak"]


@pytest.mark.parametrize(
    "rows,message",
    [
        ("a,north,01/05/2024", "line 2: start is '01/05/2024'. Write it like"),
        ("a,north,\nb,north,", "line 3: .* is at b, but also at a"),
        ("a,north,May 2024", "Write it like"),
        ("a,east,", "No recording is in any row"),
    ],
)
def test_deployments_that_are_ambiguous_are_refused(found, rows, message):
    found.with_name("sites.csv").write_text(f"site,folder,start\n{rows}")
    with pytest.raises(UserError, match=message):
        survey(found, deployments=found.with_name("sites.csv"))


@pytest.mark.parametrize(
    "names,sites",
    [
        (["x/20240501/20240501_010000", "x/20240502/20240502_010000", "y/Data/a"], ["x", "x", "y"]),
        (["sd/A_20240501_010000", "sd/B_20240501_010000"], ["A", "B"]),
        (["2023/x/a", "2024/x/a"], ["2023/x", "2024/x"]),
        ([f"sd/clip{n}_20240501_010000" for n in range(9)], ["sd"] * 9),
    ],
)
def test_a_site_is_a_folder_or_a_recorder(names, sites, tmp_path):
    rows = [(seasons.record(tmp_path / f"{name}.wav", 1), 0, 1, "owl", 1) for name in names]
    own = api.survey(seasons.table(tmp_path / "t.csv", rows))
    assert own.recordings.site.tolist() == sites and own.history.detections.sum() == len(names)


def test_birdnets_tables_of_two_sites_with_the_same_file_names_stay_apart(tmp_path):
    header = "Start (s),End (s),Scientific name,Common name,Confidence"
    for site, day, count in [("x", 1, 1), ("x", 2, 0), ("y", 1, 1)]:
        name = f"{site}/2024050{day}_060000"
        seasons.record(tmp_path / f"audio/{name}.WAV")
        (tmp_path / "found" / site).mkdir(parents=True, exist_ok=True)
        rows = [(0.0, 3.0, "Strix aluco", "Tawny Owl", 0.7)] * count
        seasons.table(tmp_path / f"found/{name}.BirdNET.results.csv", rows, header)
    Desk.of(tmp_path / "found", [tmp_path / "audio"]).judge([Judgement(0, "Tawny Owl")], "best")
    assert history(api.survey(tmp_path / "found", tmp_path / "audio"), "Tawny Owl") == [
        ["x", 1, 10, 1, 1],
        ["x", 2, 10, 0, 0],
        ["y", 1, 10, 1, 0],
    ]
    assert api.load_data(tmp_path / "found.verdicts.csv").clips.file[0].parent.name == "x"


def test_a_recorder_in_utc_is_put_on_the_local_clock(tmp_path):
    rows = [(seasons.record(tmp_path / "x/20240101_200000Z.wav"), 1, 2, "owl", 1)]
    own = api.survey(seasons.table(tmp_path / "t.csv", rows), zone="Australia/Sydney")
    assert (history(own)[0][1], own.hourly.hour.item()) == (2, 7)


def test_the_sun_keeps_to_a_closed_form_and_does_not_set_in_a_polar_summer():
    places = {"site": [*"ab"], "latitude": [51.5, 78.0], "longitude": [0.0, 15.0]}
    zone, time = zoneinfo.ZoneInfo("Europe/London"), datetime.datetime(2024, 6, 20, 3)
    own = sun.hours(pd.DataFrame(places).assign(time=time, zone=zone))
    latitude, tilt, below = np.radians([51.5, 23.44, -0.833])
    cosine = (np.sin(below) - np.sin(latitude) * np.sin(tilt)) / np.cos(latitude) / np.cos(tilt)
    half = np.arccos(cosine) * 12 / np.pi
    np.testing.assert_allclose(own.iloc[0, 2:].tolist(), [13.03 - half, 13.03 + half], atol=0.03)
    assert own.iloc[1, 2:].isna().all()


def test_the_command_writes_histories_a_page_and_never_replaces_them(found, capsys):
    found.write_text(found.read_text().replace("frog", "=<b>/../frog"))
    command = "survey", found, "--audio", found.parent / "cards", "--output", found.parent / "out"
    assert jaxaudio(*command, "--threshold=0.8", "--threshold==<b>/../frog=0.1") == 0
    out = found.parent / "out"
    lines = (out / "history.csv").read_text().splitlines()
    assert lines[0] == "site,date,label,hours,detections,confirmed"
    assert lines[-2] == "south,2024-05-03,'=<b>/../frog,0.01,1,0"
    owl = pd.read_csv(out / "unmarked/owl.csv", index_col="site")
    np.testing.assert_array_equal(owl[["y.1", "y.2", "y.3"]], [[1, 0, 0], [np.nan, np.nan, 0]])
    assert (out / "unmarked/b_frog.csv").exists()
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;/../frog" in page and "3 recordings (0.1 h) from 2 sites" in page

    before = digests(out)
    assert jaxaudio(*command) == 2 and "exists already" in capsys.readouterr().err
    assert digests(out) == before


def test_r_reads_the_history_and_fits_an_occupancy_model(found):
    has_it = shutil.which("Rscript") and not subprocess.call(["Rscript", "-e", "library(unmarked)"])
    if not has_it:
        pytest.skip("R's unmarked is not installed")
    assert jaxaudio("survey", found, "--audio", found.parent, "--output", found.parent / "out") == 0
    script = """library(unmarked); own <- csvToUMF("out/unmarked/owl.csv", type="unmarkedFrameOccu")
        fit <- occu(~hours ~1, own, se=FALSE); cat(getY(own), names(obsCovs(own)))"""
    said = subprocess.check_output(["Rscript", "-e", script], cwd=found.parent, text=True)
    assert said.split() == ["1", "NA", "1", "NA", "0", "0", "hours", "day"]


def test_a_sample_sets_the_threshold_and_corrects_the_count(tmp_path):
    desk = Desk.of(found := seasons.season(tmp_path))
    rows = [own["row"] for own in desk.upcoming("owl", "measure", 30)["items"]]
    is_true = desk.rows.score >= 0.7
    desk.judge([Judgement(row, "owl" if is_true[row] else "background") for row in rows], "measure")
    whole, strict = (api.survey(found, precision=p).by_class.iloc[0] for p in (None, 1.0))
    assert whole.corrected == is_true.sum() and whole.low < whole.corrected < whole.high
    assert (strict.threshold, strict.detections) == (0.7, is_true.sum())

    assert jaxaudio("survey", found, "--output", tmp_path / "out") == 0
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert f"corrected count of {is_true.sum()} ({whole.low:.0f} to {whole.high:.0f})" in page


@pytest.mark.parametrize(
    "option,message",
    [
        ("--precision=0.9", "0 sampled verdicts on frog show no score"),
        ("--threshold=bat=0.5", "names 'bat'"),
        ("--threshold=high", "Give a score"),
        ("--zone=Mars", "Give a zone such as"),
        ("--day-starts=24", "from 0 to 23"),
    ],
)
def test_a_slip_is_refused_before_a_folder_is_made(found, option, message, capsys):
    out = found.parent / "out"
    assert jaxaudio("survey", found, "--audio", found.parent, option, "--output", out) == 2
    assert message in capsys.readouterr().err and not out.exists()


def test_a_run_that_found_nothing_still_has_its_effort(tmp_path):
    seasons.record(tmp_path / "x/20240101_200000.wav", 36)
    found = seasons.table(tmp_path / "t.csv", [])
    assert jaxaudio("survey", found, "--audio", tmp_path / "x", "--output", tmp_path / "out") == 0
    assert pd.read_csv(tmp_path / "out/recordings.csv").seconds.tolist() == [36]


@pytest.mark.parametrize("version", [2, 3, 4])
def test_stored_tables_are_surveyed_without_their_audio(version, tmp_path):
    found = STORED / f"v{version}-batch/found.csv"
    rows = pd.read_csv(found)
    assert jaxaudio("survey", found, "--output", tmp_path) == 0
    assert (
        pd.read_csv(tmp_path / "history.csv").detections.sum() == (rows.label != "background").sum()
    )


@pytest.mark.parametrize("form", ["csv", "raven"])
def test_predicts_record_gives_the_effort_and_verdicts_follow_a_card_that_is_swapped(
    form, tmp_path
):
    card, found = tmp_path / "sd/20240501_060000.wav", tmp_path / "found.txt"
    command = "predict", STORED / "v1-default", card.parent, f"--format={form}", "--output", found
    seasons.record(card, 1, tones=[(0, 1, 3000)])
    assert jaxaudio(*command) == 0
    desk = Desk.of(found)
    desk.judge([Judgement(0, desk.rows.label[0])], "best")
    assert api.survey(found).recordings.seconds.tolist() == [1]

    seasons.record(card, 2, tones=[(0, 2, 2900)])
    with pytest.raises(UserError, match="has changed"):
        desk.judge([Judgement(1, "background")], "best")
    if form == "csv":
        assert jaxaudio(*command) == 0
        own = api.survey(found)
        assert own.recordings.seconds.tolist() == [1, 2] and own.history.confirmed.sum() == 1
        assert Desk.of(found).upcoming(desk.rows.label[0], "best", 99)["missing"] == 9


def test_a_verdict_does_not_pass_to_the_next_cards_table_of_the_same_name(tmp_path):
    row = seasons.record(tmp_path / "a.wav").name, 0, 3, "owl"
    Desk.of(found := seasons.table(tmp_path / "t.csv", [(*row, 0.5)])).judge(
        [Judgement(0, "owl")], "best"
    )
    assert api.survey(found).history.confirmed.tolist() == [1]
    assert api.survey(seasons.table(found, [(*row, 0.8)])).history.confirmed.tolist() == [0]


def test_a_call_that_is_relabelled_as_a_class_that_found_it_too_counts_once(tmp_path):
    name = seasons.record(tmp_path / "a.wav").name
    found = seasons.table(
        tmp_path / "t.csv", [(name, 1, 2, "frog", 0.5), (name, 1.1, 2, "owl", 0.5)]
    )
    Desk.of(found).judge([Judgement(0, "owl")], "best")
    assert (
        api.survey(found).history[["detections", "confirmed"]].T.to_numpy().tolist() == [[0, 1]] * 2
    )
