"""Other people's callables as transforms on named fields."""
