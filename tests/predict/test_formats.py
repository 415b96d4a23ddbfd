from pathlib import Path, PureWindowsPath

from jaxaudio.predict import formats


def places(*recordings):
    found = formats.label_files(Path("out"), [*map(PureWindowsPath, recordings)])
    return [place.as_posix() for place in found]


def test_label_files_lie_as_their_recordings_do_and_never_share_a_name():
    found = places("E:/sd/x/a.wav", "E:/sd/x/a.flac", "E:/sd/y/a.wav")
    assert found == ["out/x/a.wav.txt", "out/x/a.flac.txt", "out/y/a.txt"]


def test_recordings_on_two_drives_get_a_folder_for_each():
    assert places("D:/sd/a.wav", "E:/sd/a.wav") == ["out/D/sd/a.txt", "out/E/sd/a.txt"]
