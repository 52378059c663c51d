import json
import os

import numpy as np
import pytest
import soundfile

import pipelines
from tests.helpers import column, write
from tests.support.decoding import decoded, manifest
from tests.support.media import speech, wav, write_video


def batches_of(preset, *overrides):
    quiet = "loader.workers=0", "loader.progress=false"
    with pipelines.load(f"dataset={preset}", *overrides, *quiet) as loader:
        return list(loader)


def sounds_by_text(batches):
    return {
        text: sound[mask].numpy() * 32768
        for batch in batches
        for text, sound, mask in zip(
            batch["text"], batch["audio"], batch["audio_mask"], strict=True
        )
    }


def test_nemo_manifests(capsys):
    talk, word = speech(48000), speech(4003, seed=1)
    write("data/wavs/talk.wav", wav(talk))
    absolute = os.path.abspath(write("word.wav", wav(word)))
    whole = {"audio_filepath": absolute, "duration": 0.26, "text": "whole"}
    parts = [
        {
            "audio_filepath": "wavs/talk.wav",
            "offset": n / 4,
            "duration": 1,
            "text": str(n),
            "lang": "en",
        }
        for n in range(6)
    ]
    for name, rows in {"train": [whole, *parts], "dev": parts[:2], "test": [whole]}.items():
        write(f"data/{name}_manifest.json", "".join(f"{json.dumps(row)}\n" for row in rows))

    train = batches_of("nemo", "source.path=data", "loader.max_tokens=3")
    assert max(batch["audio"].numel() for batch in train) == 48000
    sounds = sounds_by_text(train)
    assert np.array_equal(sounds.pop("whole"), word[:, 0])
    assert len(sounds) == 6
    for text, sound in sounds.items():
        assert np.array_equal(sound, talk[4000 * int(text) :][:16000, 0])
    assert sorted(sounds_by_text(batches_of("nemo", "source.path=data", "split=val"))) == ["0", "1"]
    alone = batches_of("nemo", "source.path=data/test_manifest.json", "split=test")
    assert column(alone, "text") == ["whole"]
    assert not capsys.readouterr().err


def test_librispeech(capsys):
    expected = {}
    write("LibriSpeech/SPEAKERS.TXT", "; ID | SEX | SUBSET\n")
    parts = "train-clean-100", "train-other-500", "dev-clean", "test-clean"
    for speaker, part in enumerate(parts, 19):
        folder, lines = f"LibriSpeech/{part}/{speaker}/198", ""
        os.makedirs(folder)
        for number in range(3):
            name, text = f"{speaker}-198-{number:04}", f"IT'S {part.upper()} {'NO ' * number}END"
            expected[text] = speech(900 + 100 * number, seed=speaker)[:, 0] + speaker
            soundfile.write(f"{folder}/{name}.flac", expected[text], 16000)
            lines += f"{name} {text}\n"
        write(f"{folder}/{speaker}-198.trans.txt", lines)

    for split, word in (("train", "TRAIN"), ("val", "DEV"), ("test", "TEST")):
        path = "source.root=LibriSpeech"
        sounds = sounds_by_text(batches_of("librispeech", path, f"split={split}"))
        in_order = [text for text in expected if word in text]
        assert sorted(sounds) == sorted(in_order)
        assert (list(sounds) == in_order) == (split != "train")
        assert all(np.array_equal(sound, expected[text]) for text, sound in sounds.items())
    one_part = batches_of("librispeech", "source.root=LibriSpeech/train-clean-100")
    assert sorted(column(one_part, "id")) == ["19-198-0000", "19-198-0001", "19-198-0002"]
    assert not capsys.readouterr().err


def test_class_folders_of_videos(capsys):
    for name, first in {"train/archery": 0, "train/bowling": 100, "val/bowling": 150}.items():
        os.makedirs(f"k/{name}")
        write_video(f"k/{name}/a.mkv", range(first, first + 21))
    small = "transforms.scale.size=16", "transforms.random_crop.size=8"
    options = "source.root=k", "transforms.random_clip.length=3", *small

    (train,) = batches_of("video_folders", *options)
    assert train["video"].shape == (2, 3, 3, 8, 8)
    for label, levels in zip(train["label"], train["video"].mean((2, 3, 4)) * 255, strict=True):
        assert levels[0].round() // 100 == label
        assert levels.diff().tolist() == pytest.approx([4, 4], abs=0.01)
    (val,) = batches_of("video_folders", *options, "split=val")
    assert val["label"].tolist() == [1]
    assert (val["video"].mean((0, 2, 3, 4)) * 255).round().tolist() == [156, 160, 164]
    assert not capsys.readouterr().err


def test_a_filter_drops_what_is_too_short_for_a_clip():
    for split in ("train", "val"):
        os.makedirs(f"k/{split}/a")
        write_video(f"k/{split}/a/long.mkv", range(9))
        write_video(f"k/{split}/a/short.mkv", range(3))
        options = "source.root=k", "transforms.random_clip.length=2", f"split={split}"
        (batch,) = batches_of("video_folders", *options, "subset.where=len(video) >= 5")
        assert len(batch["video"]) == 1


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ({"offset": 1, "duration": 2}, "`offset: offset`"),
        ({"duration": 0.5}, "`duration: duration`"),
        ({"start": 1, "duration": 2}, "`offset: start`"),
        ({"start": 0, "end": 1}, "`end: end`"),
    ],
)
def test_a_segment_that_is_not_used_is_told(row, advice, capsys):
    source = manifest("a.jsonl", [{"audio": write("a.wav", wav(speech(48000))), **row}])
    for options, is_told in (({}, True), ({"offset": False, "duration": False}, False)):
        (batch,) = decoded(source, {"audio": options})
        assert batch["audio"].shape == (1, 48000)
        assert (advice in capsys.readouterr().err) == is_told


def test_a_segment_by_its_start_and_end():
    samples, options = speech(48000), {"offset": "start", "end": "end"}
    rows = [{"audio": write("a.wav", wav(samples)), "start": 0.5, "end": end} for end in (2, 0.5)]
    batches = iter(decoded(manifest("a.jsonl", rows), {"audio": options}, batch_size=1))
    assert (next(batches)["audio"][0] * 32768).tolist() == samples[8000:32000, 0].tolist()
    with pytest.raises(pipelines.DataError, match=r'line 2.*"end" is 0.5, but .* starts at 0.5'):
        next(batches)
    with pytest.raises(pipelines.ConfigError, match="both duration and end"):
        decoded(manifest("a.jsonl", rows), {"audio": options | {"duration": "end"}})
