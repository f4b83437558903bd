import tomllib

import toy


def test_every_package_and_config_group_is_installed():
    listed = tomllib.loads((toy.ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    sources = {f.parent.relative_to(toy.ROOT / "src") for f in toy.ROOT.glob("src/**/*.py")}
    configs = {
        "foldstack" / f.parent.relative_to(toy.ROOT) for f in toy.ROOT.glob("conf/**/*.yaml")
    }
    assert set(listed["packages"]) == {".".join(folder.parts) for folder in sources | configs}
