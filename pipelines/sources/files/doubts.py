"""Notices when a field's files seem to be those of several splits."""

import os

from pipelines.core.context import Context
from pipelines.core.errors import listed
from pipelines.sources.files.patterns import FieldFiles
from pipelines.sources.split_names import is_split
from pipelines.storage.listing import Listing


def tell_of_mixed_splits(lead: FieldFiles, listing: Listing, context: Context) -> None:
    """A list of patterns says that they are meant."""
    if len(lead.patterns) > 1:
        return
    start = len(os.path.join(lead.folder, ""))
    tops = {path[start:].partition(os.sep)[0] for path in listing.paths if os.sep in path[start:]}
    splits = sorted(filter(is_split, tops))
    if len(splits) > 1:
        context.doubt(
            f'{lead.option} takes the folders {listed(splits)} together, for the split "'
            f'{context.split}".\nPut ${{split}} into it to take one, or list a glob for each.'
        )
