import pytest

from tests.helpers import write
from tests.support.drafts import Drafted
from tests.support.media import speech, wav


def drafted_calls(header, *rows):
    write("d/a.wav", wav(speech(48000)))
    write("d/calls.csv", f"recording,{header}\n" + "".join(f"a.wav,{row}\n" for row in rows))
    return Drafted()


@pytest.mark.parametrize(
    ("header", "second"),
    [("begin_s,end_s", "1.5,2.5"), ("start,duration", "1.5,1"), ("Offset,seconds", "1.5,1")],
)
def test_each_row_gets_its_part_of_the_recording(header, second):
    drafted = drafted_calls(header, "0,1", second)
    (batch,) = drafted.batches()
    assert (batch["audio"][1] * 32768).tolist() == speech(48000)[24000:40000, 0].tolist()
    assert "part of its recording" in drafted.unsure


def test_rows_that_share_a_recording_without_known_columns_are_told():
    assert "Several rows name one recording" in drafted_calls("t0,t1", "0,1", "1,2").unsure
