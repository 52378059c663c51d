"""Turn the bytes of a file into values. A decoder opens no file itself."""

from pipelines.decoders import arrays, boxes, masks, pictures, texts

__all__ = ["arrays", "boxes", "masks", "pictures", "texts"]
