"""Tables as Markdown and on the terminal."""

import re
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable

from fastat.reporting.table import Cell, Table

_LABEL_WIDTH, _CHECKPOINT_WIDTH, _COLUMN_WIDTH, _GAP = 22, 21, 16, 2


def one_line(text: str) -> str:
    """`text` with line breaks and control characters as spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def markdown(table: Table) -> str:
    def cell(cell: Cell) -> str:
        return _escape(cell.text) + (f"<sup>{cell.marks}</sup>" if cell.marks else "")

    rule = [":--"] * table.keys + ["--:"] * (len(table.header) - table.keys)
    grid = [list(map(_escape, table.header)), rule, *([cell(item) for item in row] for row in table.rows)]
    notes = [f"- {_escape(note)}" for note in table.notes]
    notes += [f"- <sup>{mark}</sup> {_escape(note)}" for mark, note in table.footnotes.items()]
    body = "\n".join(f"| {' | '.join(row)} |" for row in grid)
    return "\n\n".join([f"### {_escape(table.title)}", _escape(table.caption), body, "\n".join(notes)]) + "\n"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]|^[-+]", r"\\\g<0>", one_line(text))


def say(text: str = "", style: str | None = None) -> None:
    _console().print(one_line(text), style=style)


def print_table(table: Table) -> None:
    """Print to standard output. Columns that do not fit continue in further blocks, so nothing is cut off."""
    console = _console()
    shown, previous = [], None
    for index, row in enumerate(table.rows):
        setting = [cell.text for cell in row[1 : table.keys - 1]]
        shown.append(", ".join([_plain(row[0]), *setting]) if table.starts_row(index) or setting != previous else "")
        previous = setting
    columns = [[one_line(name), *(_plain(row[i]) for row in table.rows)] for i, name in enumerate(table.header)]
    lead = [["Method", *shown], columns[table.keys - 1]]
    widths = [min(_width(lead[0]), _LABEL_WIDTH), min(_width(lead[1]), _CHECKPOINT_WIDTH)]

    say(table.title, "bold")
    say(table.caption)
    for block in _blocks(columns[table.keys :], console.width - sum(widths) - _GAP):
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
        for column, width in zip(lead, widths, strict=True):
            grid.add_column(column[0], width=width, overflow="fold")
        for column in block:
            grid.add_column(column[0], width=_value_width(column), justify="right", overflow="fold")
        for texts in list(zip(*lead, *block, strict=True))[1:]:
            grid.add_row(*texts)
        say()
        console.print(grid)
    say()
    for note in [*table.notes, *(f"[{mark}] {note}" for mark, note in table.footnotes.items())]:
        say(note)
    say()


def _blocks(columns: Sequence[list[str]], room: int) -> list[list[list[str]]]:
    blocks: list[list[list[str]]] = []
    for column in columns:
        if not blocks or sum(_value_width(other) + _GAP for other in [*blocks[-1], column]) > room:
            blocks.append([])
        blocks[-1].append(column)
    return blocks


def _value_width(column: Sequence[str]) -> int:
    """Room for every value on one line. The heading wraps between words."""
    return max(_width(column[1:]), min(_width(column[0].split()), _COLUMN_WIDTH))


def _width(texts: Sequence[str]) -> int:
    return max(map(cell_len, texts), default=0)


def _plain(cell: Cell) -> str:
    return one_line(cell.text) + (f" [{cell.marks}]" if cell.marks else "")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)
