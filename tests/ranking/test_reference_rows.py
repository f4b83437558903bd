import pytest

from foldstack import UserError
from foldstack.cache.source_code import allow_imports_from
from foldstack.ranking.reference_rows import EXPECTED, check_unchanged, select_reference_tables

BLOCK = """
import polars as pl

def features(lists):
    return pl.DataFrame({"dearness": lists.price * 1})
"""


def test_the_reference_rows_have_values_from_every_block(market, open_logs):
    folder = open_logs(market)
    expected = select_reference_tables(folder.logs, folder.competition)[EXPECTED]
    varied = {column.name for column in expected.read() if column.drop_nulls().n_unique() > 1}
    blocks = {expected.schema[name].get("block") for name in varied} - {None}
    assert blocks == folder.competition.log_blocks.keys()
    assert {"EmbClickSim", "demand_click_rate", "history_clicks"} <= varied


def test_an_edited_block_is_refused_only_if_its_values_change(market, open_logs, tmp_path):
    folder = open_logs(market, {"blocks": {"own": {"_target_": "own_log_block.features"}}})

    def check(source):
        (tmp_path / "own_log_block.py").write_text(source)
        check_unchanged(tables, folder.competition, "first", folder.store)

    (tmp_path / "own_log_block.py").write_text(BLOCK)
    with allow_imports_from(str(tmp_path)):
        tables = select_reference_tables(folder.logs, folder.competition)
        check(f"{BLOCK}# A remark.\n")
        for edited in (BLOCK.replace("* 1", "* 2"), BLOCK.replace("dearness", "cost")):
            with pytest.raises(UserError, match=r"code of own has changed .* first .* dearness"):
                check(edited)
