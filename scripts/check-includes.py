"""Fails if an #include points against the layers of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ["base", "system", "rules", "cpu", "cuda", "fft", "runtime"]  # each sees those before it


def allowed(path: Path) -> set[str]:
    """The folders of src/ whose headers a file may include."""
    if path.parts[0] != "src":
        return {"platform"} if path.parts[0] == "cli" else set()
    folder = path.parts[1]
    if folder in ("io", "platform"):
        return {folder, "platform"}
    if folder in SHARED:
        return set(SHARED[: SHARED.index(folder) + 1])
    return {folder, *SHARED}


def faults(path: Path) -> Iterator[str]:
    for number, line in enumerate((ROOT / path).read_text().splitlines(), 1):
        found = re.match(r'\s*#\s*include\s+["<](.+?)[">]', line)
        if not found:
            continue
        header = Path(found[1])
        private = (ROOT / "src" / header).is_file() and header.parts[0] not in allowed(path)
        if private or ".." in header.parts:
            yield f"{path}:{number}: may not include {header}"


def main() -> None:
    found = [
        fault
        for folder in ("include", "src", "cli", "python/src", "examples", "demo")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".c", ".h", ".cu", ".cuh")
        for fault in faults(path.relative_to(ROOT))
    ]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
