"""Run a task in .venv, which is made and filled on first use. It needs only Python.

python dev.py demo        cluster the bundled digits
python dev.py test [...]  run the tests; further arguments go to pytest
python dev.py lint        check style, types, the direction of imports, and the JavaScript
python dev.py docs        build the manual into site/docs/index.html; a warning is an error
python dev.py pip [...]   run pip, for example to add PyTorch
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON_CHECKS = ["ruff check", "ruff format --check", "mypy", "lint-imports"]
TASKS = {  # the extras that a task needs, and its commands
    "demo": ("", ["viewfuse demo"]),
    "test": ("[test]", ["pytest -n logical --maxprocesses 4"]),
    "lint": ("[test,lint]", [*PYTHON_CHECKS, "deno lint", "deno fmt --check"]),
    "docs": ("[docs]", ["sphinx-build -q -W -c docs . site"]),
    "pip": ("", ["pip"]),
}


def run(program: str, *arguments: str) -> None:
    if code := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(code)


def install(extras: str) -> None:
    """Install again only when pyproject.toml has changed."""
    stamp, wanted = ENVIRONMENT / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing viewfuse{extras} into {ENVIRONMENT}", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run("python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before anything is installed)
        sys.exit("viewfuse needs Python 3.11 or newer.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    install(extras)
    for command in commands:
        run(*command.split(), *sys.argv[2:])
