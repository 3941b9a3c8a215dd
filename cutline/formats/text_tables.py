"""A table of results, as plain text, Markdown or LaTeX. Whatever is in a cell stays text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_MARKDOWN = re.compile(r"[\\`*<>|&~$]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    left: int = 1
    """How many of the first columns hold words. The others hold numbers, and align right."""

    def text(self) -> str:
        lines = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        body = aligned(lines, [at >= self.left for at in range(len(self.header))])
        return "\n".join([_one_line(self.title), *body, *map(_one_line, self.notes)])

    def markdown(self) -> str:
        rule = "|".join("---" if at < self.left else "--:" for at in range(len(self.header)))
        head, *body = (f"| {line} |" for line in self._joined(" | ", escape_markdown))
        notes = "\n".join(f"- {escape_markdown(note)}" for note in self.notes)
        table = "\n".join([head, f"|{rule}|", *body])
        return "\n\n".join(filter(None, [f"**{escape_markdown(self.title)}**", table, notes]))

    def latex(self) -> str:
        """Needs the booktabs package."""
        columns = "l" * self.left + "r" * (len(self.header) - self.left)
        head, *body = (rf"{line} \\" for line in self._joined(" & ", _latex))
        caption = _latex(" ".join([f"{self.title}.", *self.notes]))
        opening = [r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        closing = [r"\bottomrule", r"\end{tabular}", rf"\caption{{{caption}}}", r"\end{table}"]
        return "\n".join([*opening, head, r"\midrule", *body, *closing])

    def _joined(self, separator: str, escape: Callable[[str], str]) -> list[str]:
        return [separator.join(map(escape, row)) for row in (self.header, *self.rows)]


def aligned(
    rows: Sequence[Sequence[str]], right: Sequence[bool], more: Iterable[Sequence[str]] = ()
) -> Iterator[str]:
    """Yield `rows` in columns, with a rule under the first, then stream `more` in the same."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in chain([rows[0], ["-" * width for width in widths]], rows[1:], more):
        cells = []
        for text, width, is_right in zip(row, widths, right, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if is_right else text + padding)
        yield "  ".join(cells).rstrip()


def render(tables: Sequence[TextTable], style: str) -> str:
    """Write tables one after another, in the style `table`, `markdown` or `latex`."""
    writers = {"table": TextTable.text, "markdown": TextTable.markdown, "latex": TextTable.latex}
    return "\n\n".join(map(writers[style], tables))


def figure(
    value: float | None, low: float | None = None, high: float | None = None, spec: str = ".1f"
) -> str:
    """Write a score with its interval, or a dash for one that is missing."""
    if value is None:
        return "-"
    interval = "" if low is None or high is None else f" [{low:{spec}}, {high:{spec}}]"
    return f"{value:{spec}}{interval}"


def _one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text).strip()


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(_LATEX)
