"""Times accel-repo against its peers, and checks that their outputs agree."""

import argparse
import sys
import tempfile
from pathlib import Path

from benches import (
    bazel_rows,
    device_rows,
    elf_rows,
    hip_rows,
    lock_rows,
    page,
    sdk_rows,
    ship_rows,
    size_rows,
    unpack_rows,
)
from benches.harness import BenchError, remove
from support.inputs import CACHE

EVERY_ROW = [
    row
    for group in (unpack_rows, elf_rows, lock_rows, ship_rows, sdk_rows, hip_rows, bazel_rows, size_rows, device_rows)
    for row in group.ROWS
]
ROWS = {row.name: row for row in sorted(EVERY_ROW, key=lambda row: row.is_scale)}


def arguments() -> argparse.Namespace:
    rows = "".join(f"\n  {row.name:<13}{row.work}" for row in ROWS.values())
    parser = argparse.ArgumentParser(
        "benches/run.sh", description=__doc__, epilog="rows:" + rows, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="what to measure (default: every row)")
    parser.add_argument(
        "--repetitions", type=int, default=3, metavar="N", help="runs to take the median of (default: 3)"
    )
    parser.add_argument("--patience", type=float, default=10, metavar="S", help="run slower peers once (default: 10 s)")
    parser.add_argument("--write", action="store_true", help="put these rows in docs/evidence.md and its chart")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; the rows are {', '.join(ROWS)}")
    if args.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    return args


def main() -> int:
    args = arguments()
    (CACHE / "bench").mkdir(parents=True, exist_ok=True)
    lines, failed = {}, False
    print(page.HEAD, end="", flush=True)
    for name in args.rows or ROWS:
        # Not in /tmp, which may be memory, and which Bazel's sandbox hides.
        scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=CACHE / "bench"))
        try:
            lines[name] = page.line(ROWS[name], ROWS[name].measure(scratch, args.repetitions, args.patience))
            print(lines[name], end="", flush=True)
        except BenchError as error:
            print(f"error: row {name}: {error}", file=sys.stderr)
            failed = True
        finally:
            remove(scratch)
    if args.write:
        page.write(lines, list(ROWS), page.machine(CACHE))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
