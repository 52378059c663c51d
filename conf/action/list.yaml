type: list
