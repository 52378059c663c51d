"""Sources that fail where a test wants them to."""

from pipelines import DataError


class Spoiled:
    def __init__(self, size, bad):
        self.size, self.bad = size, set(bad)

    def __len__(self):
        return self.size

    def read(self, indices):
        for index in self.bad.intersection(indices.tolist()):
            raise DataError(f"record {index} is spoiled.\nMend it.")
        return {"value": indices}


class Faulty:
    def __init__(self, fault):
        self.fault = fault

    def __len__(self):
        return 10

    def read(self, indices):
        if 6 in indices:
            self.fault()
        return {"value": indices}
