# PyInstaller's recipe for `make standalone`. It builds a folder: a single file would unpack itself at every start.
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from PyInstaller.utils.hooks import copy_metadata

ROOT = Path(SPECPATH).parent
SOURCES = {"promptfreeze": ROOT / "daemon", "promptfreeze_protocol": ROOT / "protocol"}
# These hooks import their modules at every start, for features that we do not use.
NEEDLESS_HOOKS = ("pyi_rth_inspect", "pyi_rth_multiprocessing")


def dependencies(name, extras=()):
    for requirement in map(Requirement, metadata.requires(name) or ()):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield metadata.distribution(requirement.name).name
            yield from dependencies(requirement.name, requirement.extras)


# Commands, migrations and parts of our dependencies are imported by name, so all of their files are taken.
needed = set(dependencies("promptfreeze"))
theirs = {Path(file): file.locate() for name in needed for file in metadata.files(name)}
ours = {path.relative_to(root): path for name, root in SOURCES.items() for path in (root / name).rglob("*.*")}
files = {
    name: path
    for name, path in (theirs | ours).items()
    if name.parts[0].removesuffix(".py").isidentifier() and "__pycache__" not in name.parts and path.is_file()
}
CODE = (".py", ".pyi", ".pyx", ".pxd", ".pxi", ".c", ".h", ".so", ".pyd")
# Each library's licence comes with its metadata. Windows keeps Python's beside the interpreter.
python_licences = (Path(folder, "LICENSE.txt") for folder in (sysconfig.get_path("stdlib"), sys.base_prefix))
licences = [(str(ROOT / "LICENSE"), "licenses/promptfreeze")]
licences += [(str(path), "licenses/python") for path in python_licences if path.is_file()][:1]

analysis = Analysis(
    [str(ROOT / "standalone/entry.py")],
    pathex=list(map(str, SOURCES.values())),
    hiddenimports=[
        ".".join(name.with_suffix("").parts).removesuffix(".__init__") for name in files if name.suffix == ".py"
    ],
    # Our own sources go in as files too, for code that lists a package's folder.
    datas=[(str(path), str(name.parent)) for name, path in files.items() if name in ours or name.suffix not in CODE]
    + [entry for name in needed for entry in copy_metadata(name)]
    + licences,
    # Whatever else is installed here, such as test tools, would be taken as an optional import.
    excludes=["tkinter", "readline"]
    + [
        package
        for package, owners in metadata.packages_distributions().items()
        if package.isidentifier() and package not in SOURCES and not needed.intersection(owners)
    ],
)
scripts = [script for script in analysis.scripts if script[0] not in NEEDLESS_HOOKS]
program = EXE(PYZ(analysis.pure), scripts, [("X utf8", None, "OPTION")], exclude_binaries=True, name="promptfreeze")
COLLECT(program, analysis.binaries, analysis.datas, name="promptfreeze")
