"""Paths that are URLs, and the secrets that these may hold."""

import hashlib
import os
import re

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^/\s]*@")
_WEB_USER = re.compile(r"(https?://)[^/\s]*@")
_PARAMETER = re.compile(r"""(?<=[?&])([\w.-]+=)([^\s&"']*[^\s&"'.,:)])""")
PUBLIC_OPTIONS = ("endpoint", "region", "anonymous", "profile")
_OPTION_KEY = rf"storage\.options(?!\.(?:{'|'.join(PUBLIC_OPTIONS)})=)[\w.-]*="
_OPTION_VALUE = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\S)+"""
_OPTION = re.compile(rf"({_OPTION_KEY}|storage=(?=.*options:))(?!\.\.\.){_OPTION_VALUE}")
# The parameters by which each kind of signed URL is known, and all those that sign it.
_SIGNING = {
    ("x-amz-signature",): "x-amz-.*",
    ("x-goog-signature",): "x-goog-.*",
    ("signature", "expires"): "signature|expires|.*accesskeyid|googleaccessid|key-pair-id|x-amz-.*",
    ("signature", "policy"): "signature|policy|key-pair-id",
    ("sig", "sv"): "sig|s[eprstv]|s[ip][pr]|srt|sk(oid|tid|t|e|s|v)",
}
_SECRET = re.compile(
    r".*(signature|token|secret|password|key|keyid|credentials?)|auth.*|code|sig", re.IGNORECASE
)
_DIGEST = re.compile(r"~[0-9a-f]{16}")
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


def below(folder: str, name: str) -> str:
    """The path of a file that the data names, whose name may have any character."""
    if is_url(name):
        return name
    return os.path.join(folder, escaped(name) if is_web(folder) else name)


def escaped(name: str) -> str:
    """With the characters quoted that have a meaning in a web address."""
    return re.sub("[%?#]", lambda mark: f"%{ord(mark[0]):02X}", name)


def unsigned(url: str) -> str:
    """A name for the same object, and for no other, that holds no secret."""
    if not is_web(url):
        return re.sub(r"^([^/]*//[^/:@]*):[^/]*@", r"\1@", url) if "@" in url else url
    place, _, query = _WEB_USER.sub(r"\1", url, count=1).partition("?")
    if "=" not in query:  # it is a wildcard, if anything
        return _WEB_USER.sub(r"\1", url, count=1)
    parameters = [each.partition("=") for each in query.split("&") if each]
    names = {name.lower() for name, _, _ in parameters}
    signing = "|".join(own for signs, own in _SIGNING.items() if names.issuperset(signs))
    kept = "&".join(
        name + equals + (_digest(value) if _SECRET.fullmatch(name) else value)
        for name, equals, value in parameters
        if not re.fullmatch(signing, name.lower())
    )
    return f"{place}?{kept}" if kept else place


def _digest(value: str) -> str:
    """Of a value that may be a secret, and may as well be what tells one object from another."""
    if _DIGEST.fullmatch(value):
        return value
    return "~" + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]


def without_secrets(text: str) -> str:
    """Any text, with the passwords and signatures of its URLs and the client's options hidden."""
    text = _OPTION.sub(rf"\1{HIDDEN}", text)
    if "://" not in text:
        return text
    text = _WEB_USER.sub(rf"\1{HIDDEN}@", _PASSWORD.sub(f"{HIDDEN}@", text))
    return _PARAMETER.sub(_hidden_if_secret, text)


def _hidden_if_secret(parameter: re.Match[str]) -> str:
    return parameter[1] + HIDDEN if _SECRET.fullmatch(parameter[1][:-1]) else parameter[0]
