"""The files that the guides' folder trees show, by the first name of each tree."""

import io
import json
import tarfile

import numpy as np

from tests.helpers import noise, write
from tests.support.decoding import encoded
from tests.support.detection import annotation, write_coco
from tests.support.media import speech, wav, write_video
from tests.support.token_files import ids, write_bare


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def pets():
    for folder in ("train/cat", "train/dog", "val/cat", "val/dog"):
        for number in range(16):
            write(f"pets/{folder}/{number}.jpg", noise(40, 48, number))


def leaves():
    rows = [f"{number}.jpg,{('rust', 'none')[number % 2]},p{number // 2}\n" for number in range(10)]
    write("leaves/labels.csv", "file,disease,plant\n" + "".join(rows))
    for number in range(10):
        write(f"leaves/images/{number}.jpg", noise(40, 48, number))


def roads():
    write("roads/train/images/1.jpg", noise(40, 48))
    write("roads/train/masks/1.png", noise(40, 48)[..., 0] % 3)


def shop():
    boxes = [annotation(9, 1, [4, 4, 12, 8])]
    categories = [{"id": 1, "name": "hat"}]
    write_coco(
        "shop/annotations/instances_train2017.json", "shop/train2017", boxes, (9, 4), categories
    )


def shards():
    with tarfile.open(write("shards/train-000.tar", b""), "w") as shard:
        for name, data in {"1.jpg": encoded(noise(40, 48), "JPEG"), "1.cls": b"1"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            shard.addfile(member, io.BytesIO(data))


def reviews():
    rows = [{"text": "A fine film. " * number, "label": number % 2} for number in range(1, 20)]
    for split in ("train", "val"):
        write(f"reviews/{split}.jsonl", lines(rows))


def europarl():
    write("europarl/train.en", "Hi.\nRun!\n")
    write("europarl/train.hi", "नमस्ते।\nभागो!\n")


def corpus():
    write("corpus/web/part-0.jsonl", lines({"text": "a page " * n} for n in range(1, 60)))
    write("corpus/books/1.txt", "Call me a book.\n" * 100)


def tokens():
    for split in ("train", "val"):
        write_bare(f"tokens/{split}.bin", [*ids(1500), 50256, *ids(1500, 1), 50256])


def chats():
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    write("chats.jsonl", lines([{"messages": turns}] * 10))


def recordings():
    write("speech/wavs/1.wav", wav(speech(8000)))
    write("speech/train.jsonl", lines([{"file": "wavs/1.wav", "duration": 0.5, "text": "hello"}]))


def sounds():
    for name in ("bark", "meow"):
        write(f"sounds/train/{name}/1.wav", wav(speech(8000)))


def actions():
    for name in ("jump", "wave"):
        write_video(write(f"actions/train/{name}/1.mkv", b""), range(0, 200, 10))


def features():
    for part in ("train/part0", "train/part1", "val/part0"):
        write(f"features/{part}_x.npy", np.ones((64, 128), np.float32))
        write(f"features/{part}_y.npy", np.arange(64) % 10)


def cells():
    import h5py

    with h5py.File("cells.h5", "w") as file:
        file["x"], file["y"] = np.ones((4, 32, 32)), np.arange(4)


def houses():
    rows = [f"{n:03},Agra,3,{50 + n},{n % 9 or ''},{n * 1000}\n" for n in range(100)]
    write("houses.csv", "id,town,rooms,area,age,price\n" + "".join(rows))


def events():
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"embedding": [[0.5, 1.0]] * 4, "label": range(4)})
    for split in ("train", "test"):
        pq.write_table(table, write(f"events/{split}-00000-of-00001.parquet", b""))


def series():
    write("series.npy", np.ones((2000, 3), np.float32))


def ct():
    write("ct/images/1.npy", np.ones((20, 40, 40), np.int16))
    write("ct/labels/1.npy", np.ones((20, 40, 40), np.uint8))


def rows():
    for part in range(2):
        write(f"rows/part{part}.npy", np.ones((100, 8), np.float32))


def scans():
    write("scans/car/1.xyz", "1 2 3\n4 5 6\n")
    write("scans/tree/1.xyz", "7 8 9\n")


def words():
    records = (len(word).to_bytes(4, "little") + word for word in (b"one", b"two", b"three"))
    write("words/part0.blobs", b"".join(records))


WRITERS = {"speech": recordings} | {
    write_files.__name__: write_files
    for write_files in (
        pets, leaves, roads, shop, shards, reviews, europarl, corpus, tokens, chats, sounds,
        actions, features, cells, houses, events, series, ct, rows, scans, words,
    )
}  # fmt: skip
