from pathlib import Path

import numpy as np
import soundfile

import pipelines

soundfile.write("a.flac", np.full(8000, 0.25), 8000)
soundfile.write("b.wav", np.full(4000, 0.5), 16000)
Path("rows.jsonl").write_text('{"audio": "a.flac"}\n{"audio": "b.wav"}\n')
Path("job.yaml").write_text("""
source: {type: jsonl, path: rows.jsonl}
decode: {audio: {rate: 16000}}
transforms: {center_clip: {length: 2000}}
loader: {batch_size: 2, workers: 1, progress: false}
""")

with pipelines.load("job.yaml") as loader:
    (sound,) = [batch["audio"].numpy() for batch in loader]
assert sound.shape == (2, 2000), sound.shape
assert np.allclose(sound, [[0.25], [0.5]], atol=1e-3), sound
