"""Stores the runs of projects.py as a checkout of foldstack makes them.

    python tests/formats/make_projects.py CHECKOUT NAME [PROJECT ...]

This writes version_N_NAME.tar.xz, where N is that checkout's format. For a new format, store every
project. For a new learner, fold step or competition, add a project and store only that one, under
a new name. An older archive is what users have stored, so it is never made again.
"""

import argparse
import io
import json
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

HERE = Path(__file__).resolve().parent


def kept_files(checkout):
    """What a user keeps of the working folder, with this machine's paths made relative."""
    here = str(Path.cwd())
    patterns = ("*.yaml", "*.py", "data/**/*", "submissions/**/*")
    for file in (file for pattern in patterns for file in Path().glob(pattern)):
        if file.is_dir() or file.suffix == ".html":
            continue
        content = file.read_bytes()
        if file.suffix in (".json", ".yaml"):
            content = content.replace(here.encode(), b".").replace(bytes(checkout), b".")
        for path in (here, checkout, HERE, sys.prefix, Path.home()):
            assert f"{path}".encode() not in content, f"{file} holds {path}"
        yield file, content


def write_archive(files, name):
    version = next(json.loads(files[file])["format"] for file in files if file.name == "run.json")
    with tarfile.open(HERE / f"version_{version}_{name}.tar.xz", "x:xz", preset=9) as archive:
        # Files of one kind compress better side by side.
        for file in sorted(files, key=lambda file: (file.suffix, file.name, file)):
            member = tarfile.TarInfo(file.as_posix())
            member.size = len(files[file])
            archive.addfile(member, io.BytesIO(files[file]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=lambda folder: Path(folder).resolve())
    parser.add_argument("name")
    parser.add_argument("projects", nargs="*")
    given = parser.parse_args()
    sys.path[:0] = [str(given.checkout / "src"), str(HERE.parent)]
    from projects import CONF, PROJECTS

    if CONF.parent != given.checkout:
        parser.error(f"{given.checkout} has no src/foldstack. Name a checkout's top folder.")
    files = {}
    for project in given.projects or PROJECTS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            PROJECTS[project]()
            files |= {project / file: content for file, content in kept_files(given.checkout)}
    write_archive(files, given.name)


if __name__ == "__main__":
    main()
