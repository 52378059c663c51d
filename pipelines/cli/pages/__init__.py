"""The files that actions write. A page is one file that needs no network."""
