"""Keeps a new export from destroying, or being undermined by, what the user changed in an entry."""

from pathlib import Path

from . import PullError
from .progress import say
from .provenance import Provenance, digest_of


def reconcile_edits(built: Path, entry: Path, earlier: Provenance, force: bool) -> None:
    """Takes out of `built` the files whose edited versions in `entry` are to stay. Does not touch `entry`.

    An edit holds only while the export of that file is unchanged: a config edited for two classes does not
    fit a model with three. Otherwise raises PullError, unless `force` lets the export win.
    """
    fresh = Provenance.read(built).sha256
    edited = [
        name
        for name, digest in fresh.items()
        if (entry / name).is_file() and digest_of(entry / name) not in (earlier.sha256.get(name), digest)
    ]
    conflicts = [name for name in edited if fresh[name] != earlier.sha256.get(name)]
    if conflicts and not force:
        raise PullError(
            f"both you and the new export changed {', '.join(conflicts)}, so {entry} is left as it was. "
            "Move your version out of the entry, pull again and redo your edits; or discard it with --force; "
            "or pull under another --name"
        )
    for name in edited:
        if name in conflicts:
            say(f"Replacing your edited {name}, as --force allows")
        else:
            say(f"Keeping your edited {name}; to get the exported one, delete yours and pull again")
            (built / name).unlink()
