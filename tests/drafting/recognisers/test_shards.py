import io
import tarfile

import numpy as np
import pytest

from pipelines import DataError
from tests.helpers import noise
from tests.support.decoding import encoded
from tests.support.drafts import Drafted

PNG, JPEG = encoded(noise(8, 9)), encoded(noise(9, 8), "JPEG")


def pack(path, files):
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tgz"])
def test_images_of_several_formats_with_labels(suffix):
    pack(f"train-000{suffix}", {"0.jpg": JPEG, "0.cls": b"3", "1.png": PNG, "1.cls": b"4"})
    pack(f"val-000{suffix}", {"2.jpg": JPEG, "2.cls": b"5"})
    drafted = Drafted(".")
    assert drafted.outline() == ("__key__ image label", {"train": 2, "val": 1})
    assert drafted.column("label") == [3, 4]


def test_a_mask_keeps_its_classes():
    mask = encoded(np.full((9, 8), 7, np.uint8))
    (batch,) = Drafted(pack("a.tar", {"0.jpg": JPEG, "0.seg.png": mask})).batches("val")
    assert batch["seg"].unique().tolist() == [7]


def test_class_folders_in_an_archive_are_told():
    assert "no labels" in Drafted(pack("a.tar", {"cat/0.jpg": JPEG, "dog/1.jpg": JPEG})).unsure


def test_an_archive_of_tables_is_to_be_unpacked():
    with pytest.raises(DataError, match="Unpack it"):
        Drafted(pack("a.tgz", {"train.csv": b"a\n1\n", "test.csv": b"a\n2\n"}))
