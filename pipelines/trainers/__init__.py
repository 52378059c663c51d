"""What Lightning and the transformers Trainer need. Importing this imports neither."""

from pipelines.loader import ON_LENGTH_ASKED
from pipelines.trainers.in_lightning.guide import join_calling_fit

ON_LENGTH_ASKED.append(join_calling_fit)
