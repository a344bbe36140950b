"""How much memory a set of processes holds."""

import re
from collections.abc import Iterable
from pathlib import Path

_MAPPING = re.compile(
    r"^(?P<start>[0-9a-f]+)-(?P<end>[0-9a-f]+) \S+ (?P<offset>\S+) \S+ (?P<inode>\d+) *(?P<path>.*)\n"
    r"(?:.*\n)*?Pss: +(?P<pss>\d+) kB",
    re.MULTILINE,
)


def memory_bytes(process_ids: Iterable[int]) -> int:
    """The proportional set size (PSS), which counts a shared page once, with memory files counted whole.

    PSS alone misses the pages of a memory file that are not being touched, though they can go nowhere else.
    """
    total = 0
    memory_files: dict[str, int] = {}  # Sizes by inode.
    for process_id in process_ids:
        for mapping in _MAPPING.finditer(Path(f"/proc/{process_id}/smaps").read_text(errors="replace")):
            if mapping["path"].startswith("/memfd:"):
                size = int(mapping["offset"], 16) + int(mapping["end"], 16) - int(mapping["start"], 16)
                memory_files[mapping["inode"]] = max(size, memory_files.get(mapping["inode"], 0))
            else:
                total += 1024 * int(mapping["pss"])
    return total + sum(memory_files.values())
