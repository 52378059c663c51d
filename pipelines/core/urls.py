"""Paths that are URLs, and the secrets that these may hold."""

import os
import re

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^/\s]*@")
_WEB_USER = re.compile(r"(https?://)[^/\s]*@")
_PARAMETER = re.compile(r"""(?<=[?&])([\w.-]+=)([^\s&"']*[^\s&"'.,:)])""")
PUBLIC_OPTIONS = ("endpoint", "region", "anonymous", "profile")
_OPTION = re.compile(
    rf"(storage\.options(?!\.(?:{'|'.join(PUBLIC_OPTIONS)})=)[\w.-]*=)(?!\.\.\.)\S+"
)
# The parameters of signed URLs. Azure's are those with short names.
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|.*(signature|token|secret|password|api_?key|accesskeyid|accessid)"
    r"|expires|policy|key-pair-id|sig|s[eprstv]|s[ir]p|spr|srt|sk[a-z]{1,3})=.*",
    re.IGNORECASE,
)
# These may name the object as well, so they are hidden but not taken off.
_MAY_BE_SECRET = re.compile(r"(.*key|auth.*|code|.*credentials?)=", re.IGNORECASE)
HIDDEN = "***"


def is_url(path: str) -> bool:
    return "://" in path and bool(_SCHEME.match(path))


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def scheme_of(url: str) -> str:
    return url.partition("://")[0]


def split_origin(url: str) -> tuple[str, str]:
    """`s3://bucket` and the key."""
    scheme, _, rest = url.partition("://")
    place, _, key = rest.partition("/")
    return f"{scheme}://{place}", key


def is_absolute(path: str) -> bool:
    return os.path.isabs(path) or is_url(path)


def joined(start: str | None, path: str) -> str:
    """As `os.path.join`, to which a URL would be a relative path."""
    return path if is_url(path) else os.path.join(start or "", os.path.expanduser(path))


def unsigned(url: str) -> str:
    """Without its password and signature, which name no other object."""
    if not is_web(url):
        return re.sub(r"^([^/]*//[^/:@]*):[^/]*@", r"\1@", url) if "@" in url else url
    place, _, query = _WEB_USER.sub(r"\1", url, count=1).partition("?")
    kept = "&".join(each for each in query.split("&") if not _SIGNING.fullmatch(each))
    return f"{place}?{kept}" if kept else place


def without_secrets(text: str) -> str:
    """Any text, with the passwords and signatures of its URLs and the client's options hidden."""
    text = _OPTION.sub(rf"\1{HIDDEN}", text)
    if "://" not in text:
        return text
    text = _WEB_USER.sub(rf"\1{HIDDEN}@", _PASSWORD.sub(f"{HIDDEN}@", text))
    return _PARAMETER.sub(_hidden_if_secret, text)


def _hidden_if_secret(parameter: re.Match[str]) -> str:
    is_secret = _SIGNING.fullmatch(parameter[1]) or _MAY_BE_SECRET.fullmatch(parameter[1])
    return parameter[1] + HIDDEN if is_secret else parameter[0]
