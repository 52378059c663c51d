"""`pipelines init PATH` prints a commented config for the data at PATH."""

import io
import re
import sys

from pipelines.core.errors import ConfigError, counted, quoted
from pipelines.core.progress import notice

_USAGE = "Write pipelines init PATH > my.yaml, where PATH is one folder, file or URL."
_OVERRIDE = re.compile(r"\+{0,2}(cache_dir=|storage[.=])")


def init(arguments: list[str]) -> None:
    # Here, so that every other run does not import the recognisers.
    from pipelines.drafting.drafter import draft_config
    from pipelines.drafting.yaml_writing import as_yaml

    if not arguments or not arguments[0] or _OVERRIDE.match(arguments[0]):
        raise ConfigError(f"init needs the path of the data.\n{_USAGE}")
    path, *overrides = arguments
    if wrong := [word for word in overrides if not _OVERRIDE.match(word)]:
        name = wrong[0].partition("=")[0]  # the value may be a secret
        raise ConfigError(
            f"init does not take {quoted(name, 200)}.\n{_USAGE} Only storage.KEY=VALUE and "
            "cache_dir=FOLDER may follow it."
        )
    draft = draft_config(path, overrides)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a config is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    print(as_yaml(draft), end="", flush=True)
    count = len(draft.doubts)
    unsure = f'Check the {counted(count, "comment")} marked "Unsure".' if count else "No guesses."
    notice(f"{unsure} With this saved as my.yaml, run: pipelines my.yaml action=inspect")
