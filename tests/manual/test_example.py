import nbformat
import pytest
from nbclient import NotebookClient

from toy import ROOT

CHECKS = """
assert gain.table["low"][0] > 0
assert len(predicted) == len(new_rows) and model.oof_score_ == first.score
assert "debt_to_income" in set(points["feature"])
"""


class Client(NotebookClient):
    """Keeps every version of an output that is updated in place."""

    def process_message(self, message, cell, index):
        if message["msg_type"] in ("display_data", "update_display_data"):
            self.shown.append(message["content"]["data"].get("text/html", ""))
        return super().process_message(message, cell, index)


@pytest.mark.slow
def test_the_notebook_runs_in_a_kernel_with_a_progress_bar_and_no_escape_codes(tmp_path):
    notebook = nbformat.read(ROOT / "examples/first_competition.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    client = Client(notebook, kernel_name="python3")
    client.shown = []
    client.execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert "stack" in printed
    assert "\x1b" not in printed
    assert any('<progress value="1" max="2">' in each for each in client.shown)
    assert "OOF auc</th>" in str(outputs)
    assert "<progress" not in str(outputs)
