"""Checks, on import, that `autograd` is ours. HIPS autograd has that name too, and pip lets them collide."""

import importlib.util
import os
import sys
import warnings


def _requirement() -> str:
    """What pip was given to install us. Our name would not do, since it is not ours on PyPI."""
    import json
    from importlib.metadata import distributions

    for installed in distributions(name="chainrule"):
        if origin := json.loads(installed.read_text("direct_url.json") or "{}"):
            if vcs := origin.get("vcs_info"):
                return f'"{vcs["vcs"]}+{origin["url"]}@{vcs["commit_id"]}"'
            option = "--editable " if origin.get("dir_info", {}).get("editable") else ""
            return f'{option}"{origin["url"]}"'
    return "path/to/clone"


def _mending() -> str:
    pip = "%pip" if "ipykernel" in sys.modules else "python -m pip"
    return (
        f"chainrule and HIPS autograd cannot share an environment. To mend {sys.prefix}, run\n"
        f"    {pip} uninstall -y autograd\n"
        f"    {pip} install --force-reinstall --no-deps {_requirement()}\n"
        "and then restart Python, or the notebook's kernel."
    )


def _holds_hips(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, "differential_operators.py"))


def _diagnosis() -> str:
    ours = os.path.join(os.path.dirname(os.path.dirname(__file__)), "autograd")
    spec = importlib.util.find_spec("autograd")
    found = spec.origin if spec else None
    folder = os.path.dirname(found) if found else ours
    if _holds_hips(folder):
        harm = "has replaced files of" if folder == ours else "is found before"
        return f"HIPS autograd, in {folder}, {harm} chainrule's autograd package. {_mending()}"
    if "autograd.differential_operators" in sys.modules:
        return "HIPS autograd is still loaded from before. Restart Python, or the notebook's kernel."
    if folder != ours:
        return f"{found} is found before chainrule's autograd package, and hides it. Rename or remove it."
    return f"files are missing from {ours}, as happens when HIPS autograd is uninstalled. {_mending()}"


try:
    from autograd import Tensor  # noqa: F401
    from autograd.extend import register_library  # noqa: F401
except ImportError as error:
    if str(error.name).partition(".")[0] != "autograd":
        raise
    raise ImportError(f"nn cannot be imported: {_diagnosis()}") from None

# Installed over HIPS autograd, the engine runs, but what is left of HIPS hides parts of it.
if _holds_hips(_folder := sys.modules["autograd"].__path__[0]):
    warnings.warn(
        f"files of HIPS autograd are mixed with chainrule's in {_folder}. {_mending()}", stacklevel=1
    )
