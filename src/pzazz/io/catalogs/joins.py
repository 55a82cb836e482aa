"""The prefixes and suffixes that a join of tables adds to names, as in ls_flux_g and flux_g_1."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pzazz.io.catalogs.patterns import APERTURE

# Words that change what a column holds, and so are no join's.
_MEANINGFUL = re.compile(
    rf"(^|[_.])({APERTURE}|ab|vega|[mnu]?jy|err\w*|e|unred|\w*corr\w*|abs|rest|lim|lc)([_.]|$)",
    re.I,
)


class Tag(NamedTuple):
    """What stands before and after each name of one table."""

    prefix: str = ""
    suffix: str = ""

    def on(self, pattern: str) -> str:
        """A pattern, or a rule for extinction, as the join spells it."""
        keyword, colon, name = pattern.rpartition(":")
        return f"{keyword}{colon}{self.prefix}{name}{self.suffix}"


NO_TAG = Tag()


def tags_of(name: str) -> Iterator[Tag]:
    """Each that a join may have added to this name."""
    parts = [Tag(prefix=name[: match.end()]) for match in re.finditer(r"[_.]", name)]
    if match := re.search(r"_[A-Za-z0-9]+$", name):
        parts.append(Tag(suffix=match[0]))
    return (tag for tag in parts if not _MEANINGFUL.search(tag.on("")))


def names_by_tag(names: Sequence[str]) -> dict[Tag, list[str]]:
    """For each possible tag, what the names that have it would be without it."""
    groups: dict[Tag, list[str]] = {}
    for name in names:
        for tag in tags_of(name):
            groups.setdefault(tag, []).append(name[len(tag.prefix) : len(name) - len(tag.suffix)])
    return groups
