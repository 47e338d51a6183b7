import pytest
import soundfile

from streambss import SettingError
from streambss.command.demo import VERSIONS, demo
from streambss.score import sdr


def test_the_demo_restores_every_case_and_its_files_bear_out_its_scores(tmp_path, capsys):
    demo(tmp_path / "new")
    rows = {line[:42].strip(): line.split()[-2:] for line in capsys.readouterr().out.splitlines()[1:-1]}
    assert len(rows) == 8
    assert all(float(after) > float(before) + (5 if "MP3" in name else 8) for name, (before, after) in rows.items())
    for stem, title in (
        ("speech", "Speech, s"),
        ("guitar", "Guitar"),
        ("mp3", "Speech, c"),
        ("mixture", "Speech and guitar"),
    ):
        truth, *versions = (soundfile.read(tmp_path / "new" / f"{stem}-{name}.wav")[0] for name in VERSIONS)
        printed = next(scores for name, scores in rows.items() if name.startswith(title))
        assert [sdr(truth, x) for x in versions] == pytest.approx([*map(float, printed)], abs=0.5)
        assert f"{printed[1]} dB" in (tmp_path / "new" / f"{stem}.html").read_text("utf-8")


def test_the_demo_leaves_a_folder_with_other_files_alone(tmp_path):
    (tmp_path / "speech.html").write_text("mine")
    with pytest.raises(SettingError, match="holds other files"):
        demo(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
