"""The project's tasks, on any system. Each first makes .venv, and installs there what it needs.

    python make.py demo
    python make.py test [pytest's arguments]
    python make.py test-peers
    python make.py lint
    python make.py bench NAME [its arguments]

An old Python must be able to read this file and say that it is too old, so it has no f-strings.
"""

import os
import subprocess
import sys

OLDEST = (3, 11)
ROOT = os.path.dirname(os.path.abspath(__file__))
ADVICE = """chainrule needs Python {}.{} or later, but this is {}.{} ({}).
Install one from https://www.python.org/downloads/ if you have none, and name it:
    {}"""


def run(*command):
    if subprocess.call(command):
        sys.exit("failed: " + " ".join(command))


def program(folder, name):
    return os.path.join(ROOT, folder, "Scripts" if os.name == "nt" else "bin", name)


def succeeds(python, code):
    try:
        subprocess.check_output([python, "-c", code], stderr=subprocess.STDOUT)
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


def create(folder):
    """Make an environment with this Python, in place of the one that is there."""
    if sys.version_info < OLDEST:
        command = "py -3.13 make.py {}" if os.name == "nt" else "make {} PYTHON=python3.13"
        sys.exit(
            ADVICE.format(*OLDEST + sys.version_info[:2] + (sys.executable, command.format(sys.argv[1])))
        )
    stale = os.path.exists(os.path.join(folder, "pyvenv.cfg"))
    if stale:
        print("The Python in", folder, "is too old, or is gone. Making it anew.")
    run(sys.executable, "-m", "venv", folder, *["--clear"] * stale)


def environment(folder, name, source, *requirements):
    """The Python of `folder`, with the requirements, which are installed again when `source` changes."""
    python, stamp = program(folder, "python"), os.path.join(folder, "." + name)
    if not succeeds(python, "import sys; sys.exit(sys.version_info < " + str(OLDEST) + ")"):
        create(folder)
    if not os.path.exists(stamp) or os.path.getmtime(stamp) < os.path.getmtime(source):
        print("Installing into " + folder + ", which can take a few minutes.")
        sys.stdout.flush()
        if not succeeds(python, "import pip"):
            run(python, "-m", "ensurepip")
        run(python, "-m", "pip", "install", "--quiet", *requirements)
        open(stamp, "w").close()
    return python


def project(extra, folder=".venv", more=()):
    return environment(folder, extra, "pyproject.toml", "--editable", ".[" + extra + "]", *more)


def demo():
    run(project("demo"), "demos/breast_cancer.py")


def test(*arguments):
    run(project("dev"), "-m", "pytest", "-q", "--numprocesses=auto", "--maxprocesses=4", *arguments)


def test_peers(*arguments):
    # PyTorch and JAX are large, so the tests that need them get an environment of their own.
    python = project("dev", ".venv-test-peers", ["torch==2.13.0", "jax"])
    run(python, "-m", "pytest", "-q", "tests/peers", *arguments)


def lint():
    project("dev")
    for command in ("ruff check .", "ruff format --check .", "lint-imports", "mypy"):
        words = command.split()
        run(program(".venv", words[0]), *words[1:])


def bench(name, *arguments):
    python = project("dev")
    # HIPS autograd has our import name, so the peers get an environment of their own too.
    environment(".venv-peers", "ready", "benchmarks/peers.txt", "-r", "benchmarks/peers.txt")
    for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(setting, None)
    run(python, "benchmarks/" + name + ".py", *arguments)


TASKS = {"demo": demo, "test": test, "test-peers": test_peers, "lint": lint, "bench": bench}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS or sys.argv[1:] == ["bench"]:
        sys.exit(__doc__.rsplit("\n\n", 1)[0])
    os.chdir(ROOT)
    TASKS[sys.argv[1]](*sys.argv[2:])
