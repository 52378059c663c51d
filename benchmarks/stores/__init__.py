"""Reading from an object store, beside the peers that install."""
