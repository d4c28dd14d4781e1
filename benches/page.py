"""The table in docs/evidence.md, and the chart that is drawn from it."""

import os
import re
from html import escape
from pathlib import Path

from benches.harness import Contender, Row, run
from support.inputs import ROOT
from support.tool import TOOL

PAGE = ROOT / "docs/evidence.md"
RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
HEAD = "| Row | Work | Time | Peak memory | Compared with |\n|---|---|--:|--:|---|\n"
SPEEDUP = re.compile(r"([^;|]+?) [\d.]+ m?s†?(?:, [\d,]+ MiB)? \(\*\*([\d.]+)×\*\*\)")


def duration(contender: Contender) -> str:
    seconds = contender.median
    text = f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.{(seconds < 10) + (seconds < 100)}f} s"
    return text + "†" * (len(contender.seconds) == 1)


def memory(contender: Contender) -> str:
    return f"{contender.peak_bytes / 2**20:,.0f} MiB" if contender.peak_bytes else ""


def line(row: Row, everyone: list[Contender]) -> str:
    ours, *others = everyone
    cells = []
    for other in others:
        cost = ", ".join(filter(None, [duration(other), memory(other)]))
        ratio = other.median / ours.median
        cells.append(f"{other.name} {cost} " + (f"({ratio:.2f}×)" if row.is_scale else f"(**{ratio:.1f}×**)"))
    work = ": ".join(filter(None, [row.work, ours.remark]))
    return f"| `{row.name}` | {work} | {duration(ours)} | {memory(ours)} | {'; '.join(cells)} |\n"


def machine(scratch: Path) -> str:
    model = re.search(r"^Model name:\s*(.+)", run(["lscpu"]), re.MULTILINE)
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    disk = run(["findmnt", "-no", "FSTYPE", "--target", scratch]).split()[0]
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else os.uname().machine}, {size:.0f} GiB of memory and {disk}"


def chart(table: str) -> str:
    """One bar for each peer of each row, as long as our speed-up over it."""
    bars = []
    for cells in (text.split(" | ") for text in table.splitlines()[2:]):
        for position, (peer, ratio) in enumerate(SPEEDUP.findall(cells[-1])):
            bars.append(("" if position else cells[1].replace("`", ""), peer.strip(), float(ratio)))
    left, step, height = 400, 20, 20 * len(bars) + 44
    unit = 260 / max([1.0, *(ratio for *_, ratio in bars)])
    shapes = [
        f'<rect width="840" height="{height}" fill="#fff"/>',
        f'<text x="{left}" y="20" font-weight="bold">How many times as fast as each peer (dashed: the same speed)</text>',
    ]
    for number, (work, peer, ratio) in enumerate(bars):
        top, width = 32 + step * number, ratio * unit
        shapes += [f'<text x="{left - 8}" y="{top + 12}" text-anchor="end">{escape(work)}</text>'] * bool(work)
        shapes.append(f'<rect x="{left}" y="{top}" width="{width:.1f}" height="15" fill="#3b78b5"/>')
        shapes.append(f'<text x="{left + max(width, unit) + 6:.1f}" y="{top + 12}">{ratio}× {escape(peer)}</text>')
    shapes.append(f'<path d="M{left + unit:.1f} 28V{height - 10}" stroke="#222" stroke-dasharray="3"/>')
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 {height}" font-family="sans-serif" font-size="12">'
    return "\n".join([svg, *shapes, "</svg>\n"])


def binary() -> str:
    """Which build of the tool is measured. Cargo names a binary's folder after its profile."""
    is_built_here = TOOL.parent.name in ("release", "bootstrap", "debug")
    return f"the `{TOOL.parent.name}` build" if is_built_here else "a binary of unknown profile"


def write(lines: dict[str, str], order: list[str], hardware: str) -> None:
    """Replaces the rows that were measured, and keeps the others."""
    page = PAGE.read_text()
    kept = {
        found[1]: found[0] for found in re.finditer(r"^\| `([\w-]+)` \|.*\n", RESULTS.findall(page)[0], re.MULTILINE)
    }
    table = HEAD + "".join((kept | lines).get(name, "") for name in order)
    results = f"![Speed-up over each peer](performance.svg)\n\n{table}\nMeasured with {binary()}, on {hardware}. † Ran once.\n"
    PAGE.write_text(RESULTS.sub(lambda _: results, page))
    PAGE.with_name("performance.svg").write_text(chart(table))
