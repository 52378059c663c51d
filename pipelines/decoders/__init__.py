"""Turn the bytes of a file into values. A decoder reads no file itself."""
