"""One folder or module for each format. A source knows no rank, worker or epoch."""

from pipelines.sources import mix, synthetic
from pipelines.sources.detection import coco, yolo
from pipelines.sources.files import source as files
from pipelines.sources.images import source as images
from pipelines.sources.npy import source as npy
from pipelines.sources.tables import source as tables
from pipelines.sources.tokens import source as tokens

__all__ = ["coco", "files", "images", "mix", "npy", "synthetic", "tables", "tokens", "yolo"]
