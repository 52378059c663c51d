import pytest

from pipelines import ConfigError
from tests.helpers import write
from tests.support.pictures import images_in, shaded, shades


def test_files_that_may_be_samples_are_not_passed_over_in_silence(capsys):
    write("d/cat/1.mp4", b"")
    with pytest.raises(ConfigError, match=r"(?s)1 \.mp4.*video decoder"):
        images_in()
    shaded("d/cat/2.png")
    for name in ("3.HEIC", "4.heic", "Thumbs.db"):
        write(f"d/cat/{name}", b"")
    loader = images_in()
    assert (shades(loader), loader.source.facts["files passed over"]) == ([0], 4)
    assert "2 .heic, 1 .mp4" in capsys.readouterr().err
    assert shades(images_in(suffixes=[".png"])) == [0]
    assert not capsys.readouterr().err
