"""The `tokens` source: files that hold one long run of token ids."""
