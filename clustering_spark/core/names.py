"""Which column a name stands for."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import lru_cache

from clustering_spark.errors import InputError, listed, suggest


def find_name(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `name`: exactly, or apart from case, or from spacing too."""
    spellings: tuple[Callable[[str], str], ...] = (str, str.casefold, loosely)
    for spell in spellings:
        wanted = spell(name)
        found = [each for each in names if spell(each) == wanted]
        if len(found) > len(set(found)):
            raise InputError(
                f'The data has {len(found)} columns named "{name}". Rename all but one.'
            )
        if len(found) > 1:
            raise InputError(f'"{name}" may be any of {listed(found)}. Write the name exactly.')
        if found:
            return found[0]
    return None


def require_name(name: str, names: Collection[str]) -> str:
    if (found := find_name(name, names)) is None:
        raise InputError(
            f'The data has no column "{name}".{suggest(name, names)} '
            f"Its columns are {listed(names, 30)}."
        )
    return found


@lru_cache(maxsize=1 << 15)
def loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
