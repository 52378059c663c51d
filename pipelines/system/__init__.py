"""All that differs between operating systems, each part with a portable fallback."""
