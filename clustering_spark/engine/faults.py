"""What an exception from the JVM means: a storage fault, damaged content, or an absent file.

Spark wraps a throttled request and a broken footer in the same "cannot read file", so the verdict
rests on the innermost cause, and on whose code threw it.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from py4j.protocol import Py4JError

_MOST_CAUSES = 20
_STORAGE_KINDS = re.compile(
    "IOException|SdkException|AmazonClientException|BaseServiceException|AzureException|"
    "SQLTransientException|SQLRecoverableException"
)
# Hadoop reports these mistakes in a path as IOExceptions too.
_WRONG_PATH_KINDS = {"UnsupportedFileSystemException", "PatternSyntaxException"}
_DECODERS = re.compile(
    r"\.(parquet|orc|avro|compress|snappy|zstd|jpountz|airlift)\.|FSInputChecker|ChecksumFileSystem"
)
_JDK = ("java.", "javax.", "jdk.", "sun.", "scala.")
# A Python worker that died is an IOException on its socket.
_WORKER_PIPE = re.compile(r"\.python\.|\.arrow\.|py4j\.")


class Cause(NamedTuple):
    kinds: frozenset[str]  # The simple names of its class and of that one's ancestors.
    message: str  # With the name of its class in front.
    thrower: str  # The innermost class on its stack that is not the JDK's.


def causes(error: BaseException) -> list[Cause]:
    """The Java exception behind `error` and its causes, outermost first. Empty if there is none."""
    java = getattr(error, "_origin", None) or getattr(error, "java_exception", None)
    chain: list[Cause] = []
    with suppress(Py4JError, ConnectionError):  # The JVM may have died of it.
        while java is not None and len(chain) < _MOST_CAUSES:
            chain.append(Cause(_kinds(java), java.toString(), _thrower(java)))
            java = java.getCause()
    return chain


def root_cause(error: BaseException) -> str:
    """The first line of the innermost cause, without its class's name."""
    chain = causes(error)
    return _first_line(chain[-1].message if chain else str(error))


def is_absent(error: BaseException) -> bool:
    """Whether storage answered that there is no such file."""
    return any(map(_is_absent, causes(error)))


def is_denied(error: BaseException) -> bool:
    """Whether storage refused the request for lack of permission."""
    said = " ".join(cause.message for cause in causes(error))
    return bool(re.search(r"AccessDenied|AccessControl|Forbidden|Permission denied", said))


def is_damage(error: BaseException) -> bool:
    """Whether a file's bytes arrived, and a decoder rejected them."""
    chain = causes(error)
    return bool(chain) and _is_damage(chain[-1])


def storage_fault(error: BaseException) -> str | None:
    """The cause in one line, if a file system or a database failed or refused a request."""
    chain = causes(error)
    if not chain or _is_damage(chain[-1]) or _WORKER_PIPE.search(chain[-1].thrower):
        return None
    if any(_is_absent(cause) or cause.kinds & _WRONG_PATH_KINDS for cause in chain):
        return None
    faults = [cause for cause in chain if any(map(_STORAGE_KINDS.fullmatch, cause.kinds))]
    # With its class: an UnknownHostException's message is the host's name alone.
    return _first_line(re.sub(r"^([\w$]+\.)+", "", faults[-1].message)) if faults else None


def _is_absent(cause: Cause) -> bool:
    # Java throws the same for a local file that it may not open or create.
    is_refused = re.search(r"\((?!No such file|Not a directory)[^()/]+\)$", cause.message)
    return "FileNotFoundException" in cause.kinds and not is_refused


def _is_damage(cause: Cause) -> bool:
    is_other = cause.kinds & {"Error", "FileNotFoundException", "InterruptedException"}
    return bool(_DECODERS.search(cause.thrower)) and ".spark." not in cause.thrower and not is_other


def _kinds(java: Any) -> frozenset[str]:
    names, kind = [], java.getClass()
    while kind is not None:
        names.append(kind.getSimpleName())
        kind = kind.getSuperclass()
    return frozenset(names)


def _thrower(java: Any) -> str:
    names = (frame.getClassName() for frame in java.getStackTrace())
    return next((name for name in names if not name.startswith(_JDK)), "")


def _first_line(message: str) -> str:
    line = message.strip().partition("\n")[0]
    line = re.sub(r"^([\w$]+\.)+[\w$]+: |\[[A-Z_.]+\] | SQLSTATE: \w+.*", "", line)
    return line[:500].rstrip(". ;:") + "."
