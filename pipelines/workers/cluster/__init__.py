"""Workers that are actors of a Ray cluster. It is imported only under `loader.mode=ray`."""
