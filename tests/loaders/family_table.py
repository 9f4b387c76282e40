"""Writes the results of a check into the tables of docs/families.md."""

from collections.abc import Mapping
from pathlib import Path


def cells_of(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip("|").split("|")]


def write_column(page: Path, heading: str, results: Mapping[str, str]) -> list[str]:
    """Sets the cell of each family under `heading`. Returns the families that have no row."""
    lines = page.read_text().splitlines()
    headings: list[str] = []
    unwritten = dict(results)
    for number, line in enumerate(lines):
        cells = cells_of(line)
        family = cells[0].strip("`")
        if not line.startswith("|"):
            headings = []
        elif family == "Family":
            headings = cells
        elif heading in headings and family in unwritten:
            cells[headings.index(heading)] = unwritten.pop(family)
            lines[number] = f"| {' | '.join(cells)} |"
    page.write_text("\n".join(lines) + "\n")
    return list(unwritten)
