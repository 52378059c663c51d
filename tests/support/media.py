"""Sound and video files, and what the ffmpeg program makes of them."""

import io
import shutil
import subprocess
import wave

import numpy as np
import pytest

import pipelines
from tests.support.decoding import decoded, manifest

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def ffmpeg(arguments):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *arguments.split()]
    return subprocess.run(command, capture_output=True, check=True).stdout


def speech(length, channels=1, seed=0):
    """int16, T x C: a rising tone with bursts of noise, so that no two stretches are alike."""
    times = np.arange(length)[:, None]
    tone = np.sin(times * (0.05 + 0.02 * np.arange(channels) + 0.2 * times / length))
    noise = np.random.default_rng(seed).standard_normal((length, channels))
    return (8000 * tone + 2000 * noise * (times % 5000 > 3000)).astype(np.int16)


def wav(samples, rate=16000):
    file = io.BytesIO()
    with wave.open(file, "wb") as out:
        out.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        out.writeframes(samples.tobytes())
    return file.getvalue()


def write_video(path, levels, height=32, width=48):
    """Each frame is of one level of grey, and is stored without loss."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25, height=height, width=width, pix_fmt="bgr0")
        for level in levels:
            pixels = np.full((height, width, 3), level, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def each_decoded(field, rows, transforms=None, **options):
    """The field's array for each row of a manifest."""
    loader = decoded(manifest("rows.jsonl", rows), {field: options}, transforms, batch_size=1)
    return [batch[field][0].numpy() for batch in loader]


def undecoded(field, path, **options):
    """The deferred value that the decoder makes of a file."""
    kept = []

    class Keep:
        takes_deferred = True

        def __call__(self, sample):
            kept.append(sample[field])
            return {"n": 0}

    config = {"decode": {field: options}, "loader": {"workers": 0, "progress": False}}
    list(pipelines.build(config, source=[{field: path}], transforms=[Keep()]))
    return kept[0]
