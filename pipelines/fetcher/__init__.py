"""The fetcher: all that talks to object stores, and the cache of what they have sent.

It runs in a process of its own, one for each loader, which ends with the loader. A process that has
used obstore cannot fork workers, and requests would take the GIL from the training loop. It imports
neither NumPy nor torch, so it starts in a moment. `storage/remote` is its only client.
"""
