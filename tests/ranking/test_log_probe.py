import pytest

from foldstack import UserError
from foldstack.cache.source_code import allow_imports_from
from foldstack.core.table import Table
from foldstack.ranking.log_probe import EXPECTED, check_unchanged, probe_entries

BLOCK = """
import polars as pl

def features(lists):
    return pl.DataFrame({"dearness": lists.price * 1})
"""


def test_the_probe_has_values_from_every_block(market, open_logs):
    expected = Table(
        probe_entries((folder := open_logs(market)).logs, folder.competition)[EXPECTED]
    )
    varied = {column.name for column in expected.read() if column.drop_nulls().n_unique() > 1}
    blocks = {expected.schema[name].get("block") for name in varied} - {None}
    assert blocks == open_logs(market).competition.log_blocks.keys()
    assert {"EmbClickSim", "demand_click_rate", "history_clicks"} <= varied


def test_an_edited_block_is_refused_only_if_its_values_change(market, open_logs, tmp_path):
    folder = open_logs(market, {"blocks": {"own": {"_target_": "own_log_block.features"}}})

    def check(source):
        (tmp_path / "own_log_block.py").write_text(source)
        check_unchanged(probe, folder.competition, "first", folder.store)

    (tmp_path / "own_log_block.py").write_text(BLOCK)
    with allow_imports_from(str(tmp_path)):
        probe = probe_entries(folder.logs, folder.competition)
        check(f"{BLOCK}# A remark.\n")
        for edited in (BLOCK.replace("* 1", "* 2"), BLOCK.replace("dearness", "cost")):
            with pytest.raises(UserError, match=r"code of own has changed .* first .* dearness"):
                check(edited)
