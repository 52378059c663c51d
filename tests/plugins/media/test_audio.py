import os
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
import soxr
import torch

from pipelines import ConfigError, DataError
from pipelines.storage.stored_content import StoredContent
from tests.helpers import assert_same_batches, column, write
from tests.support.decoding import decoded, manifest
from tests.support.media import each_decoded, ffmpeg, needs_ffmpeg, speech, undecoded, wav

# A file, how ffmpeg is to write it, and the most that a sample may differ by.
FORMATS = [
    ("u8.wav", "-c:a pcm_u8", 0),
    ("s16.wav", "", 0),
    ("s24.wav", "-c:a pcm_s24le -af volume=0.7", 0),
    ("s32.wav", "-c:a pcm_s32le -af volume=0.7", 0),
    ("f32.wav", "-c:a pcm_f32le", 0),
    ("f64.wav", "-c:a pcm_f64le", 0),
    ("rf64.wav", "-rf64 always", 0),
    ("mulaw.wav", "-c:a pcm_mulaw", 0),
    ("a.aiff", "", 0),
    ("16.flac", "", 0),
    ("24.flac", "-sample_fmt s32 -af volume=0.7", 0),
    ("vorbis.ogg", "", 1e-5),
    ("a.opus", "-ar 48000", 5e-3),  # FFmpeg has a decoder of its own
    ("steady.mp3", "-b:a 8k", 1e-5),
    ("varying.mp3", "-q:a 5", 1e-5),
    ("no_length.mp3", "-q:a 5 -write_xing 0", 1e-5),
    ("aac.m4a", "", 1e-5),
    ("alac.m4a", "-c:a alac", 0),
    ("opus.webm", "-ar 48000", 1e-5),
    ("vorbis.mka", "-c:a libvorbis", 1e-5),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Starting ffmpeg costs more than all it does here, so one run writes every file."""
    folder = tmp_path_factory.mktemp("sound")
    (folder / "in.wav").write_bytes(wav(speech(24 * 1024, 2)))
    ffmpeg(f"-i {folder}/in.wav " + " ".join(f"{how} {folder}/{name}" for name, how, _ in FORMATS))
    names = [f"{folder}/{name}" for name, _, _ in FORMATS]
    ffmpeg(
        " ".join(f"-i {name}" for name in names)
        + "".join(f" -map {at} -f f32le {name}.raw" for at, name in enumerate(names))
    )
    return folder


def assert_parts_are_of_the_whole(sound, most, starts=None):
    whole = sound.realise()
    for start in starts or (1, len(whole) // 3, len(whole) - 9000, len(whole) - 700):
        part = sound.cut(start, start + 700).realise()
        np.testing.assert_allclose(part, whole[start : start + 700], rtol=0, atol=most)


@needs_ffmpeg
@pytest.mark.parametrize(("name", "most"), [(name, most) for name, _, most in FORMATS])
def test_sound_and_its_parts_are_what_ffmpeg_decodes(files, name, most):
    expected = np.fromfile(files / f"{name}.raw", np.float32).reshape(-1, 2)
    sound = undecoded("audio", str(files / name), mono=False)
    np.testing.assert_allclose(sound.realise(), expected, rtol=0, atol=most, strict=True)
    assert_parts_are_of_the_whole(sound, min(most, 1e-5))
    mono = undecoded("audio", (files / name).read_bytes()).realise()
    np.testing.assert_allclose(mono, expected.mean(axis=1), rtol=0, atol=most + 1e-7, strict=True)


@needs_ffmpeg
@pytest.mark.parametrize(
    "name", ["s16.wav", "rf64.wav", "16.flac", "vorbis.ogg", "varying.mp3", "aac.m4a", "opus.webm"]
)
def test_a_file_that_is_cut_short_is_named(files, name):
    data = (files / name).read_bytes()
    with pytest.raises(DataError, match=rf"{name} (is cut short|cannot be decoded)"):
        each_decoded("audio", [{"audio": write(name, data[: len(data) * 2 // 3])}])


@needs_ffmpeg
def test_files_that_were_written_to_a_pipe_or_joined_are_read_whole(files):
    samples = speech(5000)
    write("in.wav", wav(samples))
    empty_sizes = bytearray(wav(samples))
    empty_sizes[4:8] = empty_sizes[40:44] = bytes(4)
    values = [ffmpeg(f"-i in.wav -f {kind} -") for kind in ("wav", "flac")] + [bytes(empty_sizes)]
    for value in values:
        assert np.array_equal(undecoded("audio", value).realise(), samples[:, 0] / 32768)
    joined = ffmpeg("-i in.wav -f ogg -") + ffmpeg("-i in.wav -f ogg -")
    assert len(undecoded("audio", joined).realise()) >= 10000


@needs_ffmpeg
def test_a_part_of_a_long_soundtrack_is_found_by_a_seek():
    write("in.wav", wav(speech(36 * 8000), 8000))
    ffmpeg(
        "-i in.wav -f lavfi -i color=s=16x16:r=1:d=2 -aac_pns 0 -aac_coder fast a.mp4 "
        "-vn -c:a flac a.mka -vn -c:a flac a.oga -an silent.mp4"
    )
    for name in ("a.mp4", "a.mka", "a.oga"):
        sound = undecoded("audio", name)
        assert_parts_are_of_the_whole(sound, 1e-6, [35 * 8000 + 1, len(sound) - 700])
    with pytest.raises(DataError, match=r"silent\.mp4 has no sound"):
        undecoded("audio", "silent.mp4")


@needs_ffmpeg
def test_an_early_part_of_opus_for_speech_is_exact():
    write("in.wav", wav(speech(48000)))
    voice = ffmpeg("-i in.wav -b:a 12k -application voip -f opus -")
    assert_parts_are_of_the_whole(undecoded("audio", voice), 0)


def test_bytes_that_fail_late_are_named_by_their_sample():
    soundfile.write("a.flac", speech(20000), 16000)
    with open("a.flac", "rb") as file:
        rows = [{"audio": file.read(9000)}]
    for transforms in ({}, {"pad": {}}):
        with pytest.raises(DataError, match='Sample 0: "audio" cannot be decoded'):
            list(decoded(rows, {"audio": {}}, transforms))


def test_a_wav_may_have_long_odd_chunks_before_its_samples_and_tags_after():
    samples = speech(3000)
    plain = wav(samples)
    junk = b"JUNK" + (5001).to_bytes(4, "little") + bytes(5002)
    write("a.wav", plain[:36] + junk + plain[36:] + b"LIST\4\0\0\0INFO")
    assert np.array_equal(undecoded("audio", "a.wav").realise(), samples[:, 0] / 32768)
    assert undecoded("audio", wav(samples[:0]), rate=8000).realise().shape == (0,)


@pytest.mark.parametrize(("stored", "rate"), [(44100, 16000), (8000, 16000), (22050, 24000)])
def test_a_resampled_part_is_that_of_the_resampled_whole(stored, rate):
    samples = speech(40001, 2)
    sound = undecoded("audio", wav(samples, stored), rate=rate, mono=False)
    expected = soxr.resample(samples / np.float32(32768), stored, rate)
    np.testing.assert_allclose(sound.realise(), expected, atol=1e-6, strict=True)
    assert_parts_are_of_the_whole(sound, 1e-6)


def test_a_clip_of_a_segment_reads_only_its_bytes(monkeypatch):
    samples, sizes, read = speech(160_000), [], StoredContent.read
    write("long.wav", wav(samples))
    monkeypatch.setattr(StoredContent, "read", lambda *a: sizes.append(len(d := read(*a))) or d)
    row = {"audio": "long.wav", "at": 2, "for": "1.5"}
    clip = {"center_clip": {"length": 4000}}
    (sound,) = each_decoded("audio", [row], clip, offset="at", duration="for")
    assert np.array_equal(sound, samples[42000:46000, 0] / 32768)
    assert sum(sizes) < 20_000


def test_a_segment_may_end_a_little_late_but_not_beyond_that():
    write("a.wav", wav(speech(16000)))

    def length(at, seconds, **options):
        row = {"audio": "a.wav", "at": at, "for": seconds}
        return len(each_decoded("audio", [row], offset="at", duration="for", **options)[0])

    assert [length(None, 1.004), length(0.25, None), length(0.5, 0.25, rate=8000)] == [
        16000,
        12000,
        2000,
    ]
    assert length(0.5, 9, tolerance=10) == 8000
    for at, seconds, message in [
        (0.5, 0.75, r"line 1.*a\.wav ends at 1\.000 s.* from 0\.500 s to 1\.250 s"),
        (1, None, r"ends at 1\.000 s"),
        (-1, 1, '"at" is -1, which is no number of seconds'),
        (0, "long", '"for" is long'),
        (0, 0, '"for" is 0'),
    ]:
        with pytest.raises(DataError, match=message):
            length(at, seconds)
    with pytest.raises(ConfigError, match='field "start", but the samples have only audio'):
        each_decoded("audio", [{"audio": "a.wav"}], offset="start")


def test_rates_that_differ_are_told_of_until_an_option_settles_it(capsys):
    rows = [{"audio": write(f"{rate}.wav", wav(speech(rate), rate))} for rate in (8000, 16000)]
    assert list(map(len, each_decoded("audio", rows, rate=8000))) == [8000, 8000]
    assert list(map(len, each_decoded("audio", rows, rate="stored"))) == [8000, 16000]
    each_decoded("audio", rows[:1] * 2)
    assert not capsys.readouterr().err
    each_decoded("audio", rows * 2)
    assert capsys.readouterr().err.count("8000.wav has 8,000 Hz") == 1


def test_the_forms_of_hugging_face_are_taken():
    samples = speech(800, 2)
    floats = samples / np.float32(32768)
    tensor = SimpleNamespace(data=torch.from_numpy(floats.T), sample_rate=16000)
    for value in (
        {"bytes": wav(samples), "path": "a.wav"},
        {"bytes": None, "path": write("a.wav", wav(samples))},
        {"array": floats.T.astype(np.float64), "sampling_rate": 16000, "path": None},
        SimpleNamespace(get_all_samples=lambda: tensor),
    ):
        assert np.array_equal(undecoded("audio", value, mono=False).realise(), floats)
    rows = [{"array": floats[:, 0].tolist(), "sampling_rate": 16000}]
    pyarrow.parquet.write_table(pyarrow.table({"audio": rows}), "a.parquet")
    (batch,) = decoded({"type": "parquet", "path": "a.parquet"}, {"audio": {"rate": 8000}})
    assert batch["audio"].shape == (1, 400)
    with pytest.raises(DataError, match="Samples without a rate need no decoder"):
        undecoded("audio", floats)


@pytest.mark.parametrize("data", [b"", b"RIFF\0\0\0\0WAVE", b"fLaC", b"just some words\n" * 99])
def test_what_is_no_sound_is_a_bad_sample(data):
    rows = [{"audio": write("bad.wav", data)}, {"audio": write("good.wav", wav(speech(9)))}]
    with pytest.raises(DataError, match=r"line 1.*bad\.wav cannot be decoded"):
        each_decoded("audio", rows)
    (batch,) = decoded(manifest("a.jsonl", rows), {"audio": {}}, on_error="skip")
    assert batch["audio"].shape == (1, 9)


@needs_ffmpeg
def test_a_missing_library_is_named_with_its_extra(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    for name in ("aac.m4a", "no_length.mp3"):
        try:
            sound = undecoded("audio", str(files / name))
        except DataError as error:
            assert "batch-pipelines[video]" in str(error)  # noqa: PT017
        else:
            assert 8 * len(sound) == os.path.getsize(files / f"{name}.raw")
    monkeypatch.setitem(sys.modules, "soxr", None)
    with pytest.raises(ConfigError, match=r"needs soxr.\npip install .batch-pipelines\[audio\]"):
        undecoded("audio", "a.wav")


def test_budgets_workers_and_the_cache_agree(cache):
    lengths = [3000 + 700 * (n % 5) for n in range(12)]
    for number, length in enumerate(lengths):
        soundfile.write(f"{number}.flac", speech(length, seed=number), 16000)
    source = manifest("a.jsonl", [{"audio": f"{n}.flac", "n": n} for n in range(12)])

    def batches(transforms, **options):
        with decoded(source, {"audio": {}}, transforms, max_tokens=12000, **options) as loader:
            return list(loader)

    inline = batches({"pad": {}})
    assert sorted(column(inline, "n")) == list(range(12))
    for batch in inline:
        assert batch["audio"].numel() <= 12000
        for n, sound, mask in zip(batch["n"], batch["audio"], batch["audio_mask"], strict=True):
            assert np.array_equal(sound[mask], speech(lengths[n], seed=int(n))[:, 0] / 32768)
            assert not sound[~mask].any()
    assert_same_batches(inline, batches({"pad": {}}, workers=2, mode="thread"))
    assert_same_batches(inline, batches({"pad": {}}, workers=1, mode="process"))
    assert_same_batches(inline, batches({"cache": {}, "pad": {}}))
