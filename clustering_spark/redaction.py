"""Keep passwords and tokens out of all that a job prints or stores."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from clustering_spark.stages.declare import Options

_HIDDEN = "***"
_SECRET_KEY = r"[\w.-]{0,80}(?:pass|pwd|secret|token|credential|key|sig|sas|auth)[\w.-]{0,80}"
# Read options that are safe to show. Any other may be some connector's secret.
_PLAIN_OPTIONS = re.compile(
    "sep|delimiter|quote|escape|comment|header|encoding|charset|nullvalue|nanvalue|multiline|mode|"
    "linesep|inferschema|mergeschema|(date|timestamp)format|(datetime|int96)rebasemode|rowtag|"
    "recursivefilelookup|pathglobfilter|basepath|modified(before|after)|numfeatures|vectortype|"
    "ignore(corrupt|missing)files|driver|dbtable|fetchsize|numpartitions|partitioncolumn|"
    "(lower|upper)bound|(version|timestamp)asof|(start-|end-)?snapshot-id|as-of-timestamp|"
    r"as\.of\.instant|branch|tag",
    re.IGNORECASE,
)
_PORT = r"\d{1,5}(?:[/,]|[;?]\w+=)"
_ENCLOSED = r"""\{(?:[^}]|\}\})*\}|'[^']*'|"[^"]*\""""
# A user's name may be an e-mail address, and a password may hold anything, even "/" and "@".
_LOGINS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"://[^/\s:\[;?]*:(?!{_PORT})(.+)@",
        r"\bs3[an]?://[^/\s:]*:(.+)@",  # A bucket has no port.
        r"\b(?:https?|ftp)://([^/\s:@]+)@[^/@]*(?:/|$)",  # A token alone.
        r"jdbc:oracle:\w+:[^/\s@]+/(.+)@",
    )
]
# Not after "/": date_key=2024 is a partition's folder.
_SETTINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"[?&]{_SECRET_KEY}=([^&]+)",
        rf"[;:,(]\s*{_SECRET_KEY}\s*=\s*({_ENCLOSED}|[^;]+)",
        rf"\b(?:password|passwd|pwd)\s*=\s*({_ENCLOSED}|[^;&]+)",
    )
]
_URI = re.compile(r"(?:\b\w{1,20}://|\bjdbc:)\S{1,2000}")
# A shorter secret is hidden only as a whole word, or it would shred the message.
_LONG = 8
_SHORTEST_PIECE = 4


class Redactor:
    """Hides the secrets that it was shown, and those of any URI in the text itself."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._secrets: set[str] = set()
        # A value, by what stands before it. There it is known even if a message cuts it short.
        self._placed: set[tuple[str, str]] = set()
        self.learn(*texts)

    def learn(self, *texts: str) -> "Redactor":
        """Find the secrets in values that the user gave, whatever option they were given for."""
        for text in texts:
            for patterns, forms in ((_LOGINS, _login_forms), (_SETTINGS, _setting_forms)):
                for found in (match for pattern in patterns for match in pattern.finditer(text)):
                    self._placed.add((text[found.start() : found.start(1)], found[1]))
                    self._add(forms(found[1]))
        return self

    def learn_options(self, options: Options) -> "Redactor":
        for value in vars(options).values():
            items = value if isinstance(value, list) else [value]
            self.learn(*(item for item in items if isinstance(item, str)))
        for pair in getattr(options, "readOption", None) or []:
            key, _, value = pair.partition("=")
            if value and not _PLAIN_OPTIONS.fullmatch(key.strip()):
                self._placed.add((f"{key}=", value))
                if re.fullmatch(_SECRET_KEY, key.strip(), re.IGNORECASE):
                    self._add([value])
        return self

    def __call__(self, text: str) -> str:
        # A catalog or a connector may name a location that the user never typed.
        met = Redactor(uri.rstrip(".,'\")") for uri in _URI.findall(text))
        spans = [*self._spans(text), *met._placed_spans(text)]
        pieces: list[str] = []
        end = 0
        for start, stop in sorted(spans):
            if start > end or not pieces:
                pieces += [text[end:start], _HIDDEN]
            end = max(end, stop)
        return "".join(pieces) + text[end:]

    def _add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if secret.strip() and secret.lower() not in ("true", "false"):
                escaped = repr(secret)[1:-1]
                self._secrets |= {secret, escaped, unquote(secret), quote(secret, errors="replace")}

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        yield from self._placed_spans(text)
        for secret in self._secrets:
            pattern = re.escape(secret)
            if len(secret) < _LONG:
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
            yield from (found.span() for found in re.finditer(pattern, text))

    def _placed_spans(self, text: str) -> Iterator[tuple[int, int]]:
        for before, value in self._placed:
            for found in re.finditer(re.escape(before), text):
                start = stop = found.end()
                while stop - start < len(value) and text.startswith(value[stop - start], stop):
                    stop += 1
                if stop > start:
                    yield start, stop


def _login_forms(password: str) -> list[str]:
    """It may end at any "@", and a parser of URIs may quote the part on either side of a "/"."""
    ends = [password[:at] for at, letter in enumerate(f"{password}@") if letter == "@"]
    return ends + [p for p in re.split("[/?#]", ends[0]) if len(p) >= _SHORTEST_PIECE]


def _setting_forms(value: str) -> list[str]:
    """As written, without its quotes, and up to where some drivers start the next setting."""
    first = re.split(r"[\s,;&)]", value)[0]
    return [value, value.strip("{}'\""), *([first] if len(first) >= _SHORTEST_PIECE else [])]
