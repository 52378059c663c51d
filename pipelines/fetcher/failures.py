"""Failed requests: which are worth another try, and what to tell the user."""

import errno
from collections.abc import Callable
from typing import TypeVar

from pipelines.core.errors import ConfigError, DataError, Outage, is_outage
from pipelines.core.urls import is_web, scheme_of, split_origin

T = TypeVar("T")
R = TypeVar("R")

_STALE_CREDENTIALS = {
    "ExpiredToken", "InvalidToken", "TokenRefreshRequired", "RequestExpired", "InvalidAccessKeyId",
    "SignatureDoesNotMatch", "AuthenticationFailed", "InvalidAuthenticationInfo", "NoCredentials",
}  # fmt: skip
_OTHER_REGION = {"PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraint"}
_NO_BUCKET = {"NoSuchBucket", "ContainerNotFound", "InvalidBucketName"}
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
    "az": "AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_KEY",
    "hf": "HF_TOKEN",
}
_FIRST_CONTACT_SECONDS = 2.0


class Failed(Exception):
    """`status` is HTTP's, or None if no whole answer came. `cause` is the store's code for it.

    It never holds the store's own text, which may quote keys and signatures.
    """

    def __init__(self, status: int | None, cause: str = "", retry_after: float = 0.0) -> None:
        super().__init__(status, cause)
        self.status, self.cause, self.retry_after = status, cause, retry_after

    @property
    def is_about_credentials(self) -> bool:
        return self.status == 401 or self.cause in _STALE_CREDENTIALS

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500

    def patience(self, most: float, has_answered: bool) -> float:
        """For how long to try again. A store that has never answered is likely the wrong one."""
        if self.status in (429, 503):
            return most
        if self.is_about_credentials:
            return most if has_answered else 0.0
        if self.may_pass:
            return most if has_answered else min(most, _FIRST_CONTACT_SECONDS)
        return 0.0

    def __str__(self) -> str:
        return " ".join(filter(None, (str(self.status or ""), self.cause)))


class Replaced(Exception):
    """The cause of the error for an object that is of another version by now."""


class NoRanges(Exception):
    """The server sends only whole files."""


def explained(failed: Failed, url: str, place: str, waited: float | None, remark: str) -> Exception:
    """`place` is the server. `waited` is for how long one that used to answer was tried.

    `remark` ends the messages that the client's options may be to blame for.
    """
    origin, scheme = split_origin(url)[0], scheme_of(url)
    if failed.is_about_credentials and not (is_web(url) and waited is None):
        refused = f"are refused ({failed}) by {place}"
        what = "were not found" if failed.cause == "NoCredentials" else refused
        fix = f"Set {_CREDENTIALS.get(scheme, 'them in storage.options')}."
        if waited is not None:
            message = f"The credentials for {origin} have stopped working ({failed}).\nRenew them, "
            return _caused(f"{message}and resume. Those of a profile renew themselves.", Outage())
        public = " For a public bucket, pass storage.options.anonymous=true."
        return ConfigError(f"The credentials for {origin} {what}.\n{fix}{public}{remark}")
    if failed.cause in _NO_BUCKET:
        return ConfigError(
            f"{place} has no bucket {origin}.\nCorrect the name, or set storage.options.endpoint."
            + remark
        )
    if failed.cause in _OTHER_REGION:
        return ConfigError(
            f"{origin} lies in another region than the one that was asked ({failed}).\n"
            f"Set storage.options.region or AWS_REGION to the bucket's.{remark}"
        )
    if failed.status in (404, 410):
        message = f"{url} cannot be read: there is no such object.\nRestore it, or give a path "
        missing = FileNotFoundError(errno.ENOENT, "No such object")
        return _caused(f"{message}that leaves it out.", missing)
    if failed.status in (401, 403):
        fix = "Allow these credentials to list and read it, or give a path that leaves it out."
        if is_web(url):
            where = f'storage.options: {{"{origin}": {{headers: ...}}}}'
            fix = f"Sign the URL anew, or give a valid token in {where}."
        denied = PermissionError(errno.EACCES, "Access denied")
        message = f"{url} cannot be read: access is denied ({failed}) by {place}."
        return _caused(f"{message}\n{fix}{remark}", denied)
    if failed.may_pass and waited is not None:
        return _caused(
            f"{url} cannot be read: {place} has failed for {waited:.0f} s ({failed}).\n"
            "Resume when it is back, or raise storage.patience.",
            Outage(),
        )
    if failed.may_pass:
        fix = "the URL" if is_web(url) else "storage.options.endpoint"
        message = f"{url} cannot be read: {place} cannot be reached ({failed}).\nCheck {fix}"
        # A table may name any number of dead web servers, and their rows are bad samples.
        if is_web(url):
            return DataError(f"{message} and the network.")
        return _caused(f"{message} and the network.{remark}", Outage())
    return DataError(
        f"{url} cannot be read: {place} answers {failed}.\nCheck the URL and storage.options."
    )


def replaced(url: str) -> DataError:
    return _caused(
        f"{url} has been replaced since it was listed.\n"
        "Build the loader again, and do not write to the data while it is being read.",
        Replaced(),
    )


def answer_or_error(request: Callable[[T], R], item: T) -> R | DataError:
    """For one of many items. An outage is raised, since each of the others would wait as long."""
    try:
        return request(item)
    except DataError as error:
        if is_outage(error):
            raise
        return error


def is_missing(error: BaseException) -> bool:
    return isinstance(error.__cause__, FileNotFoundError)


def is_denied(error: BaseException) -> bool:
    return isinstance(error.__cause__, PermissionError)


def _caused(message: str, cause: Exception) -> DataError:
    error = DataError(message)
    error.__cause__ = cause
    return error
