import pytest

from jaxaudio.data import sources
from jaxaudio.errors import UserError


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


def test_class_folders_ignore_strays_and_match_any_case(tmp_path):
    touch(tmp_path, "cat/a.WAV", "cat/may/b.Flac", "dog/c.mp3", "dog/d.ogg", "loose.wav")
    touch(tmp_path, "cat/._a.wav", "cat/notes.txt", ".cache/e.wav", "__MACOSX/cat/a.wav")
    listing = sources.find(tmp_path)
    assert listing.clips.path.tolist() == ["cat/a.WAV", "cat/may/b.Flac", "dog/c.mp3", "dog/d.ogg"]
    assert listing.clips.label.tolist() == ["cat", "cat", "dog", "dog"]
    assert listing.left_out["recordings in no class folder"] == ["loose.wav"]


def test_train_and_test_folders_are_a_split_not_two_classes(tmp_path):
    touch(tmp_path, "Train/cat/a.wav", "Train/dog/b.wav", "test/cat/c.wav")
    clips = sources.find(tmp_path).clips
    assert clips.label.tolist() == ["cat", "dog", "cat"]
    assert clips.split.tolist() == ["train", "train", "test"]


def test_a_link_back_up_is_not_followed(tmp_path):
    touch(tmp_path, "cat/a.wav", "dog/b.wav")
    (tmp_path / "cat" / "up").symlink_to(tmp_path)
    assert len(sources.find(tmp_path).clips) == 2


def test_a_table_takes_precedence_and_may_come_from_windows(tmp_path):
    touch(tmp_path, "cat/a.wav", "dog/b.wav")
    (tmp_path / "Clips.CSV").write_text("path,label\ncat\\a.wav,x\ndog/b.wav,y\n")
    clips = sources.find(tmp_path).clips
    assert clips.file.tolist() == [tmp_path / "cat/a.wav", tmp_path / "dog/b.wav"]
    assert clips.label.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    "paths,rows,message",
    [
        (["a.wav"], "", "no class folders"),
        (["a.wav"], "a.wav,x\nb.wav,y", "line 3: there is no file b.wav"),
        (["a.wav", "b.wav"], "a.wav,cat\nb.wav,Cat", "differ only in letter case"),
    ],
)
def test_mistakes_are_named(tmp_path, paths, rows, message):
    touch(tmp_path, *paths)
    if rows:
        (tmp_path / "clips.csv").write_text(f"path,label\n{rows}")
    with pytest.raises(UserError, match=message):
        sources.find(tmp_path)
