"""Installs a conda environment file into a folder, with no root and no conda on the machine."""

import argparse
import asyncio
import subprocess
import sys
from pathlib import Path

INSTALLER_PACKAGES = ["py-rattler>=0.30,<1", "PyYAML>=6,<7"]


def pip_install(python: Path | str, *arguments: str, folder: Path | None = None) -> None:
    command = [str(python), "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
    subprocess.run([*command, *arguments], cwd=folder, check=True)


def load_installer(folder: Path) -> None:
    """Makes the installer's own packages importable without touching the user's Python."""
    if not (folder / "rattler").is_dir():
        pip_install(sys.executable, "--target", str(folder), *INSTALLER_PACKAGES)
    sys.path.insert(0, str(folder))


async def install(environment_file: Path, prefix: Path) -> None:
    import rattler
    import yaml

    environment = yaml.safe_load(environment_file.read_text())
    dependencies = environment["dependencies"]
    records = await rattler.solve(
        environment["channels"],
        [entry for entry in dependencies if isinstance(entry, str)],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    for entry in dependencies:
        if isinstance(entry, dict):
            pip_install(prefix / "bin" / "python", *entry["pip"], folder=prefix)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment_file", type=Path)
    parser.add_argument("prefix", type=Path)
    arguments = parser.parse_args()
    prefix = arguments.prefix.resolve()
    print(f"Installing {arguments.environment_file} into {arguments.prefix}", flush=True)
    load_installer(prefix.parent / "installer")
    asyncio.run(install(arguments.environment_file, prefix))


if __name__ == "__main__":
    main()
