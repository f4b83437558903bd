import pytest

from foldstack import UserError
from foldstack.cache.source_code import allow_imports_from
from foldstack.cache.user_code import UserCode
from foldstack.ranking.main_table import build_main_table
from foldstack.ranking.reference_rows import EXPECTED, check_unchanged, select_reference_tables

BLOCK = """
import os
import polars as pl

def features(lists):
    return pl.DataFrame({"dearness": lists.price * float(os.environ["FAC" + "TOR"])})
"""


def test_the_reference_rows_have_values_from_every_block(market, open_logs):
    folder = open_logs(market)
    expected = select_reference_tables(folder.logs, folder.competition)[EXPECTED]
    varied = {column.name for column in expected.read() if column.drop_nulls().n_unique() > 1}
    blocks = {expected.schema[name].get("block") for name in varied} - {None}
    assert blocks == folder.competition.log_blocks.keys()
    assert {"EmbClickSim", "demand_click_rate", "history_clicks"} <= varied


def test_what_a_block_reads_by_itself_is_checked_afresh(market, open_logs, tmp_path, monkeypatch):
    folder = open_logs(market, {"blocks": {"own": {"_target_": "own_log_block.features"}}})
    (tmp_path / "own_log_block.py").write_text(BLOCK)
    competition = folder.competition
    own = competition.logs.model_copy(update={"blocks": {"own": competition.log_blocks["own"]}})
    competition = competition.model_copy(update={"logs": own})

    def train(factor):
        monkeypatch.setenv("FACTOR", factor)
        with allow_imports_from(str(tmp_path)):
            dearness = build_main_table(folder.logs, competition, False).read()["dearness"]
            return dearness, select_reference_tables(folder.logs, competition)

    (once, first), (twice, second) = train("1"), train("2")
    assert twice.equals(once * 2)
    with UserCode(is_saved=True).activate(str(tmp_path)):
        check_unchanged(second, competition, "second", folder.store)
        with pytest.raises(UserError, match=r"code of own has changed .* first .* dearness"):
            check_unchanged(first, competition, "first", folder.store)
