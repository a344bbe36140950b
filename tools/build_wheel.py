"""Packs a finished build into a wheel. pyproject.toml and wheel_hook.py say what goes in."""

import argparse
import os
from pathlib import Path

from build import ProjectBuilder

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="CMake's build folder")
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="the folder for the wheel")
    arguments = parser.parse_args()
    os.environ["DESPINA_WHEEL_BUILD"] = str(arguments.build.resolve())
    print(ProjectBuilder(ROOT).build("wheel", arguments.output))


if __name__ == "__main__":
    main()
