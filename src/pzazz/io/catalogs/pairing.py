"""Which column holds another's errors: the one with the same name, and a word for an error."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

# Anywhere in a name; and a lone e or d, where a part of the name starts.
_ERROR_WORDS = "error", "err", "sigma", "sig", "unc", "ivar", "invvar"
_ERROR_LETTER = re.compile(r"(?<![a-z0-9])e|^d(?=[_.]?(mag|flux))|(?<=_)e$", re.I)
# A value's word for what it is, and what its error may have in its place.
_MEASURES = ((r"flux", "f"), (r"mag", "m"), (r"mag|flux", ""), (r"^[mf]", ""))
_STATE = re.compile(
    r"dered|corrected", re.I
)  # a corrected value often shares the plain one's error


class Pairing:
    """The errors among a table's columns."""

    def __init__(self, names: Sequence[str]) -> None:
        self._spellings = Counter(map(_key, set(names)))
        self._errors: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            for rest in dict.fromkeys(map(_key, _without_error_word(name))):
                self._errors.setdefault(rest, []).append(name)

    def error_of(self, value: str) -> str | None:
        """None if there is none, or if several fit as well."""
        for stem in value, _STATE.sub("", value):
            shortened = (
                re.sub(word, short, stem, count=1, flags=re.I) for word, short in _MEASURES
            )
            for name in stem, *shortened:
                found = [error for error in self._errors.get(_key(name), ()) if error != value]
                if len(found) > 1 or self._spellings[_key(value)] > 1:  # as for r and R
                    found = [
                        e for e in found if _letters(name) in map(_letters, _without_error_word(e))
                    ]
                if len(found) == 1 and (name == stem or not _is_prose(found[0], name)):
                    return found[0]
        return None


def _without_error_word(name: str) -> Iterator[str]:
    matches = [m for word in _ERROR_WORDS for m in re.finditer(word, name, re.I)]
    for match in *matches, *_ERROR_LETTER.finditer(name):
        yield name[: match.start()] + name[match.end() :]


def _is_prose(error: str, name: str) -> bool:
    """Whether what is left is too short to show anything, as for mag_z and err_z."""
    return len(_key(name)) < 2 and not re.search("mag|flux", error, re.I)


def _letters(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", name)


def _key(name: str) -> str:
    return _letters(name).lower()
