"""The class names that Hugging Face writes into a file's schema."""

from pipelines import ConfigError, DataError

from .footers import Footer


def class_names(
    paths: list[str], footers: list[Footer], new_names: dict[str, str]
) -> list[str] | None:
    """Of the field `label`, or else of the only one that has any."""
    noted = {name: None for footer in footers for name in footer.classes if name in new_names}
    columns = [name for name in noted if new_names[name] == "label"] or list(noted)
    if not columns:
        return None
    if len(columns) > 1:
        raise ConfigError(
            f"source.read_classes: {' and '.join(columns)} each have class names.\nCall one "
            f"label, as in source.columns={{image:image,{columns[0]}:label}}, or pass "
            "source.read_classes=false."
        )
    files = zip(paths, (footer.classes.get(columns[0]) for footer in footers), strict=True)
    (first, names), *others = ((path, own) for path, own in files if own is not None)
    if odd := next((path for path, own in others if own != names), None):
        raise DataError(
            f'{odd} and {first} have different class names for "{columns[0]}", so a number would '
            "mean two things.\nNarrow source.path to the files of one data set."
        )
    return names
