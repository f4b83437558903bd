from pathlib import Path

import pytest

from foldstack.system import staging


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_rename_that_is_refused_for_a_moment_is_tried_again(tmp_path, monkeypatch, refusals):
    rename, errors = Path.rename, [PermissionError(13, "Access is denied")] * refusals

    def refuse_at_first(folder, path):
        if errors:
            raise errors.pop()
        return rename(folder, path)

    monkeypatch.setattr(Path, "rename", refuse_at_first)
    monkeypatch.setattr(staging, "RENAME_WAITS", (0, 0, 0))
    (tmp_path / "new").mkdir()
    if refusals == 2:
        assert staging.publish(tmp_path / "new", tmp_path / "done")
    else:
        with pytest.raises(PermissionError):
            staging.publish(tmp_path / "new", tmp_path / "done")
    assert [path.name for path in tmp_path.iterdir()] == ["done" if refusals == 2 else "new"]
