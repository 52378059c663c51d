"""Lists files, gathers bytes from them and keeps the cache folder. Hands out no handles."""
