import sys
from pathlib import Path

import numpy as np
import pytest

from pipelines import ConfigError, DataError
from tests.helpers import assert_same_batches, write
from tests.support.decoding import decoded, manifest
from tests.support.media import (
    each_decoded,
    ffmpeg,
    needs_ffmpeg,
    speech,
    undecoded,
    wav,
    write_video,
)

H264 = "-c:v libx264 -bf 3 -x264-params keyint=12:scenecut=0:b-adapt=0"
ENCODED = {
    "b_frames.mp4": f"{H264} -movflags faststart",
    "b_frames.mkv": H264,
    "open_groups.mp4": f"{H264}:open-gop=1",
    "late_start.mp4": f"{H264} -output_ts_offset 7",
    "fragments.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "uneven.mkv": f"{H264} -vf select=lt(mod(n\\,7)\\,4) -vsync vfr",
    "broadcast.ts": H264,
    "mpeg2.mpg": "-g 12 -bf 2",
    "bare.h264": H264,
    "h264.avi": H264,
    "mpeg4.avi": "-g 12",
    "mpeg4_b_frames.avi": "-g 12 -bf 2",
    "hevc.mp4": "-c:v libx265 -preset ultrafast -x265-params keyint=12:log-level=none:pools=none",
    "vp8.webm": "-c:v libvpx -g 12 -deadline realtime",
    "odd_size.webm": "-s 63x47 -g 12 -deadline realtime",
    "bt709.mp4": "-colorspace bt709 -preset ultrafast",
    "full_range.webm": "-color_range pc -colorspace bt709 -deadline realtime",
    "theora.ogv": "",
    "jpeg.mov": "-c:v mjpeg",
}
NAMES = [*ENCODED, "edit_list.mp4", "turned_90.mp4", "turned_180.mp4", "turned_270.mp4"]


def turn(path, angle):
    """Sets the matrix of the track, for which every version of ffmpeg has another option."""
    data = bytearray(path.read_bytes())
    cos, sin = {90: (0, 1), 180: (-1, 0), 270: (0, -1)}[angle]
    at = data.find(b"tkhd") + 44
    data[at : at + 20] = (np.array([cos, sin, 0, -sin, cos]) * 65536).astype(">i4").tobytes()
    return bytes(data)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Starting ffmpeg costs more than all it does here, so one run writes many files."""
    folder = tmp_path_factory.mktemp("video")
    outputs = " ".join(f"-threads 1 {how} {folder}/{name}" for name, how in ENCODED.items())
    ffmpeg(f"-f lavfi -i testsrc2=s=64x48:r=25:d=2 {outputs}")
    ffmpeg(f"-ss 0.7 -i {folder}/b_frames.mp4 -c copy {folder}/edit_list.mp4")
    for angle in (90, 180, 270):
        (folder / f"turned_{angle}.mp4").write_bytes(turn(folder / "b_frames.mp4", angle))
    raw = "-vsync passthrough -f rawvideo -pix_fmt rgb24"
    ffmpeg(
        " ".join(f"-threads 1 -i {folder}/{name}" for name in NAMES)
        + "".join(f" -map {at} {raw} {folder}/{name}.raw" for at, name in enumerate(NAMES))
    )
    return folder


@needs_ffmpeg
@pytest.mark.parametrize("name", NAMES)
def test_frames_and_clips_are_what_ffmpeg_decodes(files, name):
    video = undecoded("video", str(files / name))
    whole = np.asarray(video.realise())
    size = {"odd_size.webm": (47, 63), "turned_90.mp4": (64, 48), "turned_270.mp4": (64, 48)}
    expected = np.fromfile(files / f"{name}.raw", np.uint8).reshape(
        -1, *size.get(name, (48, 64)), 3
    )
    assert (whole.shape, whole.dtype) == (expected.shape, np.uint8)
    # Versions of FFmpeg round a little differently. Another frame or matrix is off by far more.
    assert np.abs(whole.astype(int) - expected).mean(axis=(1, 2, 3)).max() < 1.5
    count = len(whole)
    for start, stride in [(1, 2), (11, 1), (23, 3), (2, 22), (count - 2, 1)]:
        clip = video.cut(start, start + 3 * stride, stride).realise()
        assert np.array_equal(clip, whole[start::stride][:3])
    from_bytes = undecoded("video", (files / name).read_bytes())
    assert np.array_equal(from_bytes.cut(25, 28).realise(), whole[25:28])


@needs_ffmpeg
@pytest.mark.parametrize(
    "name",
    ["b_frames.mp4", "b_frames.mkv", "open_groups.mp4", "broadcast.ts", "mpeg4.avi", "hevc.mp4"],
)
def test_a_late_clip_decodes_only_from_its_key_frame(files, name, monkeypatch):
    video, packets = undecoded("video", str(files / name)), []
    (search,) = (each for key, each in sys.modules.items() if key.endswith(".frame_search"))
    decode = search._decoded
    monkeypatch.setattr(search, "_by_count", None)
    monkeypatch.setattr(
        search,
        "_decoded",
        lambda given, *rest: decode((packets.append(p) or p for p in given), *rest),
    )
    video.cut(40, 43).realise()
    assert 3 <= len(packets) <= 20


@needs_ffmpeg
@pytest.mark.parametrize("name", ["b_frames.mp4", "b_frames.mkv", "mpeg4.avi", "hevc.mp4"])
def test_a_file_that_is_cut_short_is_named(files, name):
    data = (files / name).read_bytes()
    with pytest.raises(DataError, match=f"{name} is cut short"):
        undecoded("video", write(name, data[: len(data) // 2]))


@needs_ffmpeg
def test_a_wrong_count_in_the_header_is_not_believed(files):
    data = bytearray((files / "mpeg4.avi").read_bytes())
    for at in (data.find(b"avih") + 24, data.find(b"strh") + 40):
        data[at : at + 4] = (53).to_bytes(4, "little")
    assert len(undecoded("video", bytes(data)).realise()) == 50


def test_what_is_no_video_is_a_bad_sample():
    write_video("real.mkv", [1, 2])
    for name, data, message in [
        ("a.wav", wav(speech(99)), r"a\.wav has no video stream"),
        ("a.txt", b"just some words\n" * 99, r"a\.txt cannot be decoded"),
        ("list.mp4", b"ffconcat version 1.0\nfile real.mkv\n", "cannot be decoded"),
        ("empty.mp4", b"", "cannot be decoded"),
    ]:
        with pytest.raises(DataError, match=message):
            undecoded("video", write(name, data))
    with pytest.raises(DataError, match=r"rea\.mkv does not exist. The nearest name is real\.mkv"):
        undecoded("video", "rea.mkv")


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ConfigError, match=r"needs av.\npip install .batch-pipelines\[video\]"):
        undecoded("video", "a.mp4")


def test_workers_and_the_cache_agree(cache):
    for number in range(4):
        write_video(Path(f"{number}.mkv"), range(50 * number, 50 * number + 12))
    source = manifest("a.jsonl", [{"video": f"{number}.mkv"} for number in range(4)])
    rest = {"random_clip": {"length": 3}, "random_crop": {"size": 8}, "to_tensor": {}}

    def batches(first, **options):
        transforms = {"scale": {"size": 16}, **first, **rest, "normalize": {}}
        with decoded(source, {"video": {}}, transforms, batch_size=2, **options) as loader:
            return list(loader)

    inline = batches({})
    assert inline[0]["video"].shape == (2, 3, 3, 8, 8)
    assert_same_batches(inline, batches({}, workers=2, mode="thread"))
    assert_same_batches(inline, batches({}, workers=1, mode="process"))
    assert_same_batches(inline, batches({"cache": {}}))


@needs_ffmpeg
def test_a_tag_that_is_not_utf8_does_no_harm():
    ffmpeg("-f lavfi -i testsrc=size=32x32:duration=0.2 -metadata title=CAFE -c:v ffv1 a.avi")
    write("a.avi", Path("a.avi").read_bytes().replace(b"CAFE", b"caf\xe9"))
    (frames,) = each_decoded("video", [{"video": "a.avi"}])
    assert frames.shape == (5, 32, 32, 3)
