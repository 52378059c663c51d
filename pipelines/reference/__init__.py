"""What each component and section of a config takes, from its annotations and docstring."""
