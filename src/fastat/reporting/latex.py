"""Tables as booktabs LaTeX."""

import unicodedata

from fastat.reporting.table import Cell, Table
from fastat.reporting.text import one_line

_SYMBOLS = {
    **{character: "\\" + character for character in "&%#_{}"},
    "$": r"$\$$",  # the text-mode dollar is a bitmap in a basic installation
    **{character: f"{{{character}}}" for character in "[]*"},  # after a row's end they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "–": "--",
    "—": "---",
    "’": "'",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "∞": r"$\infty$",
    "α": r"$\alpha$",
    "δ": r"$\delta$",
    "ε": r"$\varepsilon$",
    "λ": r"$\lambda$",
    "μ": r"$\mu$",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))

# The table and its notes are one box, which shrinks only if it is wider or taller than the page.
_DOCUMENT = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\pagestyle{empty}
\begin{document}
\begin{table}[ht]
\centering\small
\caption{%(caption)s}
\smallskip
\sbox0{\begin{tabular}{%(columns)s}
\toprule
%(body)s
\bottomrule
\end{tabular}}
\sbox2{\begin{minipage}[b]{\linewidth}
\centering
\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi
\par\smallskip\footnotesize\raggedright
%(notes)s
\end{minipage}}
\ifdim\ht2>0.88\textheight\resizebox{!}{0.88\textheight}{\usebox2}\else\usebox2\fi
\end{table}
\end{document}
"""


def latex(table: Table) -> str:
    """A whole document, whose table environment can be copied into a paper."""
    body = [" & ".join(map(_escape, table.header)) + r" \\"]
    for index, (line, row) in enumerate(zip(table.lines, table.rows, strict=True)):
        if table.starts_row(index):
            body.append(r"\addlinespace" if index else r"\midrule")
        body.append(" & ".join(_cell(cell, italic=line.kind == "published") for cell in row) + r" \\")
    notes = [_escape(note) for note in table.notes]
    notes += [rf"\textsuperscript{{{mark}}}{_escape(note)}" for mark, note in table.footnotes.items()]
    return _DOCUMENT % {
        "caption": _escape(f"{table.title.rstrip('.')}. {table.caption}"),
        "columns": "l" * table.keys + "r" * (len(table.header) - table.keys),
        "body": "\n".join(body),
        "notes": "\\par\n".join(notes),
    }


def _cell(cell: Cell, italic: bool) -> str:
    text = rf"\textit{{{_escape(cell.text)}}}" if italic else _escape(cell.text)
    return text + (rf"\textsuperscript{{{cell.marks}}}" if cell.marks else "")


def _escape(text: str) -> str:
    return "".join(map(_character, one_line(text)))


def _character(character: str) -> str:
    """A character as pdflatex can set it. One that its fonts lack appears as its code point."""
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"
