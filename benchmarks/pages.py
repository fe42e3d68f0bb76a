"""Markdown tables, and their place in a page of docs/."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

DOCS = Path(__file__).parent.parent / "docs"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def median_and_range(values: Sequence[float]) -> str:
    """As in "0.68 (0.61 to 0.75)"."""
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})".replace("-", "−")


def update(page: str, name: str, text: str) -> None:
    """Replace what stands between `<!-- NAME -->` and `<!-- /NAME -->` in a page."""
    path = DOCS / page
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    content, found = pattern.subn(lambda _: f"{start}\n{text}\n{end}", path.read_text(encoding="utf-8"))
    if found != 1:
        raise LookupError(f"{path} must have one place for {start}, and has {found}")
    path.write_text(content, encoding="utf-8")
