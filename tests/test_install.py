"""Getting installed: beside HIPS autograd, with an old Python, and where a library has no wheel."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import autograd
import nn

ROOT = Path(__file__).parent.parent


def python(code, *path):
    """Runs code that sees these folders and the libraries, but no editable install."""
    path = [*path, Path(np.__file__).parent.parent]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run(
        [sys.executable, "-SP", "-c", code], env=environment, capture_output=True, text=True
    )


def test_no_text_installs_us_by_name():
    """The name is not ours on PyPI."""
    folders = ("autograd", "nn", "docs", "demos", "benchmarks")
    files = [*ROOT.glob("*.md"), *(file for folder in folders for file in (ROOT / folder).rglob("*"))]
    by_name = re.compile(r"""chainrule\[|pip3? install( +-\S+)* +['"]?chainrule""")
    texts = [file for file in files if file.suffix in (".py", ".md", ".ipynb", ".html")]
    assert [file for file in texts if by_name.search(file.read_text("utf-8"))] == []


# HIPS autograd

HIPS = {
    "__init__.py": "from .differential_operators import grad",
    "differential_operators.py": "grad = None",
    "extend.py": "defvjp = None",
}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


@pytest.fixture
def site(tmp_path):
    """Our packages, as pip leaves them."""
    site = tmp_path / "site"
    for package in ("autograd", "nn"):
        shutil.copytree(ROOT / package, site / package)
    installed_from(site, {"url": "file:///home/me/clone", "dir_info": {}})
    return site


def installed_from(site, origin):
    write(
        site / "chainrule-1.dist-info", {"METADATA": "Name: chainrule", "direct_url.json": json.dumps(origin)}
    )


def assert_mends(message, source='"file:///home/me/clone"'):
    assert "pip uninstall -y autograd\n" in message
    assert f"pip install --force-reinstall --no-deps {source}\n" in message


def test_a_sound_install_is_silent(site):
    result = python("import nn", site)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("kept", [None, "__init__.py", "extend.py"])
def test_hips_installed_over_us(site, kept):
    write(site / "autograd", {name: text for name, text in HIPS.items() if name != kept})
    message = python("import nn", site).stderr
    assert "ImportError: nn cannot be imported: HIPS autograd" in message and "has replaced" in message
    assert_mends(message)


def test_we_are_installed_over_hips(site):
    write(site / "autograd", {"differential_operators.py": ""})
    result = python("import nn", site)
    assert result.returncode == 0 and "Warning: files of HIPS autograd are mixed" in result.stderr
    assert_mends(result.stderr)


def test_hips_uninstalled_and_our_files_with_it(site):
    for name in HIPS:
        (site / "autograd" / name).unlink(missing_ok=True)
    installed_from(site, {"url": "https://example.org/a.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    message = python("import nn", site).stderr
    assert "files are missing" in message
    assert_mends(message, '"git+https://example.org/a.git@abc"')


def test_hips_shadows_us(site, tmp_path):
    write(tmp_path / "first" / "autograd", HIPS)
    installed_from(site, {"url": "file:///clone", "dir_info": {"editable": True}})
    message = python("import nn", tmp_path / "first", site).stderr
    assert f"HIPS autograd, in {tmp_path / 'first' / 'autograd'}, is found before" in message
    assert_mends(message, '--editable "file:///clone"')


def test_hips_is_still_loaded_after_the_mending(site, tmp_path):
    hips = tmp_path / "first" / "autograd"
    write(hips, HIPS)
    message = python(
        f"import autograd, shutil; shutil.rmtree({str(hips)!r}); import nn", hips.parent, site
    ).stderr
    assert "still loaded from before. Restart" in message


def test_a_file_of_the_user_shadows_us(tmp_path):
    write(tmp_path, {"autograd.py": ""})
    message = python("import nn", tmp_path, ROOT).stderr
    assert f"{tmp_path / 'autograd.py'} is found before" in message and "pip" not in message


def test_another_missing_library_is_not_blamed_on_hips():
    message = python("import sys; sys.modules['numpy'] = None; import nn", ROOT).stderr
    assert "import of numpy halted" in message and "nn cannot be imported" not in message


# Platforms without wheels


@pytest.mark.parametrize(
    ("platform", "machine", "version", "llvmlite", "pygraphviz"),
    [
        ("linux", "x86_64", "3.14", "0.50", True),
        ("linux", "aarch64", "3.11", "0.50", True),
        ("darwin", "arm64", "3.14", "0.50", True),
        ("darwin", "x86_64", "3.13", "0.45", True),
        ("darwin", "x86_64", "3.14", None, True),
        ("win32", "AMD64", "3.11", "0.50", True),
        ("win32", "ARM64", "3.11", None, False),
        ("win32", "ARM64", "3.12", "0.50", False),
        ("emscripten", "wasm32", "3.13", None, False),
    ],
)
def test_only_what_has_a_wheel_is_required(platform, machine, version, llvmlite, pygraphviz):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    where = {"sys_platform": platform, "platform_machine": machine, "python_version": version}
    wanted = {
        r.name: r.specifier for r in map(Requirement, listed) if not r.marker or r.marker.evaluate(where)
    }
    assert ("pygraphviz" in wanted, "llvmlite" in wanted) == (pygraphviz, llvmlite is not None)
    if llvmlite:
        assert max(wanted["llvmlite"].filter(["0.44", "0.45", "0.46", "0.50"])) == llvmlite
        assert "0.44" in wanted["llvmlite"]  # Colab's numba needs it


@pytest.fixture
def no_wheels(monkeypatch):
    for name in ("llvmlite", "llvmlite.binding", "pygraphviz"):
        monkeypatch.setitem(sys.modules, name, None)


def test_every_name_imports_without_them():
    blocked = "import sys; sys.modules.update(llvmlite=None, pygraphviz=None)"
    result = python(f"{blocked}\nfrom autograd import *\nfrom nn import *", ROOT)
    assert result.returncode == 0, result.stderr


def test_without_llvmlite_fit_runs_eagerly_and_jit_says_why(no_wheels):
    X = np.linspace(-1, 1, 64)[:, None]
    options = {"epochs": 100, "batch_size": 1, "target_loss": 1e-3, "lr": 0.1, "rng": 0}
    history = nn.fit(nn.Linear(1, 1, rng=0), X, 2 * X, **options)
    assert (history.stopped, history.compiled) == ("target", False)
    assert "llvmlite" in history.jit_refusal
    with pytest.raises(ImportError, match="jit needs llvmlite"):
        nn.fit(nn.Linear(1, 1), X, 2 * X, jit=True)
    with pytest.raises(ImportError, match="jit needs llvmlite"):
        autograd.jit(np.tanh)


def test_without_pygraphviz_there_is_dot(no_wheels, tmp_path):
    picture = autograd.draw(np.tanh(autograd.Tensor(1.0, requires_grad=True)))
    assert "tanh" in picture.save(tmp_path / "graph.dot").read_text("utf-8")
    for suffix in ("svg", "png", "pdf", "html"):
        with pytest.raises(ImportError, match="need pygraphviz"):
            picture.save(tmp_path / f"graph.{suffix}")
    assert [file.name for file in tmp_path.iterdir()] == ["graph.dot"]


# make.py


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Runs make.py in an empty project. It returns the commands, which it does not carry out."""
    shutil.copy(ROOT / "make.py", tmp_path)
    write(tmp_path, {"pyproject.toml": ""})
    write(tmp_path / ".venv", {"pyvenv.cfg": ""})
    monkeypatch.chdir(tmp_path)

    def make(task, *, venv_works):
        commands = []
        monkeypatch.setattr(sys, "argv", ["make.py", task])
        monkeypatch.setattr(subprocess, "call", lambda command: commands.append(" ".join(command[1:])))
        if venv_works:
            monkeypatch.setattr(subprocess, "check_output", lambda *args, **kwargs: b"")
        runpy.run_path("make.py", run_name="__main__")
        return commands

    return make


def test_an_old_python_is_told_what_is_needed(make, monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 9, 18))
    with pytest.raises(SystemExit, match=r"needs Python 3.11 or later, but this is 3.9"):
        make("demo", venv_works=False)
    assert make("demo", venv_works=True)[-1] == "demos/breast_cancer.py"


def test_a_useless_venv_is_made_anew(make):
    assert make("demo", venv_works=False)[0] == "-m venv .venv --clear"


def test_it_installs_again_only_when_the_dependencies_change(make):
    install, test = (
        "-m pip install --quiet --editable .[dev]",
        "-m pytest -q --numprocesses=auto --maxprocesses=4",
    )
    assert make("test", venv_works=True) == [install, test]
    assert make("test", venv_works=True) == [test]
    os.utime(".venv/.dev", (0, 0))
    assert make("test", venv_works=True) == [install, test]
