# PyInstaller's recipe for `make dist`. It builds a folder: a single file would unpack itself at every start.
from pathlib import Path

HERE = Path(SPECPATH)
SOURCES = [HERE.parent / "daemon", HERE.parent / "protocol"]
PACKAGES = [SOURCES[0] / "promptfreeze", SOURCES[1] / "promptfreeze_protocol"]
# Every module and every file is taken, as commands and migrations are found by name.
files = [
    path.relative_to(package.parent)
    for package in PACKAGES
    for path in package.rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]
root_of = {package.name: package.parent for package in PACKAGES}

analysis = Analysis(
    [str(HERE / "entry.py")],
    pathex=[str(folder) for folder in SOURCES],
    hiddenimports=[
        ".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in files if path.suffix == ".py"
    ],
    datas=[(str(root_of[path.parts[0]] / path), str(path.parent)) for path in files],
    # Optional imports of our dependencies, which would be taken if they happen to be installed.
    excludes=["IPython", "_pytest", "hypothesis", "mypy", "numpy", "pytest", "setuptools", "tkinter"],
)
# These hooks import their modules at every start, for features that we do not use.
needless = ("pyi_rth_inspect", "pyi_rth_multiprocessing", "pyi_rth_pkgutil", "pyi_rth_cryptography_openssl")
scripts = [script for script in analysis.scripts if script[0] not in needless]
program = EXE(PYZ(analysis.pure), scripts, [("X utf8", None, "OPTION")], exclude_binaries=True, name="promptfreeze")
COLLECT(program, analysis.binaries, analysis.datas, name="promptfreeze")
