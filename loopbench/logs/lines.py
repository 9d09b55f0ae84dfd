"""A log's lines, kept in pages of text. Only the page in use is ever split into lines."""

from bisect import bisect_right
from itertools import accumulate

_PAGE_CHARS = 2**15  # What is made from a page this size stays in the processor's cache.


class Lines:
    def __init__(self, text: str) -> None:
        """Each line of `text` has a newline before it."""
        self._pages: list[str] = []
        start = 1
        while (end := text.find("\n", start + _PAGE_CHARS)) >= 0:
            self._pages.append(text[start:end])
            start = end + 1
        self._pages.append(text[start:])
        self._firsts = [0, *accumulate(page.count("\n") + 1 for page in self._pages)]
        self._open_first = 0
        self._open_lines: list[str] = []

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, index: int) -> str:
        if not 0 <= index - self._open_first < len(self._open_lines):
            page = self._page_of(index)
            self._open_first, self._open_lines = self._firsts[page], self._pages[page].split("\n")
        return self._open_lines[index - self._open_first]

    def block(self, start: int, most: int) -> tuple[str, int]:
        """Up to `most` lines from index `start`, within its page, and the index after them."""
        page = self._page_of(start)
        end = min(start + most, self._firsts[page + 1])
        if [start, end] == self._firsts[page : page + 2]:
            return self._pages[page], end
        return "\n".join(map(self.__getitem__, range(start, end))), end

    def _page_of(self, index: int) -> int:
        return bisect_right(self._firsts, index) - 1
