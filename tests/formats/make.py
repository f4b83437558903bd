"""Stores runs as a checkout of foldstack makes them. N is that checkout's format.

For a new format, this writes version_N.zip from basics.py:

    python tests/formats/make.py CHECKOUT

If the format stores learners or steps in a new way, this writes version_N_shipped.tar.xz, with all
of projects.py:

    python tests/formats/make.py CHECKOUT shipped

For a new learner, fold step or competition, add a project to projects.py. This then writes
version_N_PROJECT.tar.xz:

    python tests/formats/make.py CHECKOUT PROJECT

An older archive is what users have stored, so it is never made again.
"""

import argparse
import io
import json
import sys
import tarfile
import tempfile
import zipfile
import zlib
from contextlib import chdir
from pathlib import Path

HERE = Path(__file__).resolve().parent
KEPT = ("*.yaml", "*.py", "*.txt", "data/**/*", "submissions/**/*", "studies/*/*.db")


def collect_files(train, checkout):
    """What a user keeps of the folder that `train` fills, with this machine's paths relative."""
    files = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        train()
        here = Path.cwd()
        for file in (file for pattern in KEPT for file in Path().glob(pattern)):
            if file.is_dir() or file.suffix == ".html" or file.name == "preset.yaml":
                continue
            content = file.read_bytes()
            if file.suffix in (".json", ".yaml") and file.name != "manifest.json":
                content = content.replace(bytes(here), b".").replace(bytes(checkout), b".")
            for path in (here, checkout, HERE, Path(sys.prefix), Path.home()):
                assert bytes(path) not in content, f"{file} holds {path}"
            files[file] = content
    return files | {f: update_checksums(f, files) for f in files if f.name == "checksums.json"}


def update_checksums(index, files):
    """A run's checksums, for its files as they are once their paths are relative."""
    kept = (name for name in json.loads(files[index]) if index.parent / name in files)
    return json.dumps({n: zlib.crc32(files[index.parent / n]) for n in kept}, indent=1).encode()


def archive_path(files, ending):
    version = next(json.loads(files[file])["format"] for file in files if file.name == "run.json")
    return HERE / f"version_{version}{ending}"


def write_zip(files):
    with zipfile.ZipFile(archive_path(files, ".zip"), "x") as archive:
        for file, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(file.as_posix()), content, zipfile.ZIP_DEFLATED, 9)


def write_tar(files, name):
    with tarfile.open(archive_path(files, f"_{name}.tar.xz"), "x:xz", preset=9) as archive:
        # Files of one kind compress better side by side.
        for file in sorted(files, key=lambda file: (file.suffix, file.name, file)):
            member = tarfile.TarInfo(file.as_posix())
            member.size = len(files[file])
            archive.addfile(member, io.BytesIO(files[file]))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=lambda folder: Path(folder).resolve())
    parser.add_argument("project", nargs="?")
    given = parser.parse_args()
    if not (given.checkout / "src/foldstack").is_dir():
        parser.error(f"{given.checkout} has no src/foldstack. Name a checkout's top folder.")
    sys.path[:0] = [str(given.checkout / "src"), str(HERE.parent)]
    from basics import train_all
    from projects import PROJECTS

    if given.project is None:
        write_zip(collect_files(train_all, given.checkout))
        return
    if given.project not in (*PROJECTS, "shipped"):
        parser.error(f"projects.py has no {given.project}. Add it to PROJECTS.")
    files = {
        name / file: content
        for name in (PROJECTS if given.project == "shipped" else [given.project])
        for file, content in collect_files(PROJECTS[name], given.checkout).items()
    }
    write_tar(files, given.project)


if __name__ == "__main__":
    main()
