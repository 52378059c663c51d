from pathlib import Path

import av
import numpy as np

import pipelines

with av.open("a.mp4", "w") as container:
    stream = container.add_stream("mpeg4", 25, width=48, height=32)
    for number in range(25):
        pixels = np.full((32, 48, 3), 10 * number, np.uint8)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
    container.mux(stream.encode())
Path("job.yaml").write_text("""
source: {type: files, fields: {video: "*.mp4"}}
decode: {video: {}}
transforms: {center_clip: {length: 3, stride: 2}, scale: {size: 8}}
loader: {workers: 1, progress: false}
""")

with pipelines.load("job.yaml") as loader:
    (clips,) = [batch["video"].numpy() for batch in loader]
assert clips.shape == (1, 3, 8, 12, 3), clips.shape
assert np.allclose(clips.mean(axis=(0, 2, 3, 4)), [100, 120, 140], atol=4), clips
