"""What every layer shares: protocols, errors, steps, columns, hashing and progress."""
