"""What a command left out or assumed, and the wording that its messages share."""

from collections.abc import Iterable

MOST_NAMED = 12


class Notes:
    """One line for each kind of thing, however many files or runs it concerns."""

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, None]] = {}

    def add(self, kind: str, cases: Iterable[object]) -> None:
        """Without any cases there is nothing to say."""
        for case in cases:
            self._cases.setdefault(kind, {})[str(case)] = None

    @property
    def lines(self) -> list[str]:
        return [f"{kind}: {listing(cases, MOST_NAMED)}." for kind, cases in self._cases.items()]


def listing(items: Iterable[object], most: int = 6) -> str:
    """Items for a message, cut short when there are many."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
