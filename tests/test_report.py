from html.parser import HTMLParser

import toy
from foldstack.reports.summary import shown

HOSTILE = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_has_every_score_and_curve_offline_with_names_as_text(tmp_path):
    toy.write(tmp_path / "data", toy.table().rename({"x": HOSTILE, "z": "收入"}))
    result = toy.run(tmp_path, preset="quick")
    page, scores = Page(result.folder / "report.html"), result.scores
    for figures in (*scores["models"].values(), *scores["stack"]["candidates"].values()):
        assert all(shown(score) in page.text for score in (figures["oof"], *figures["folds"]))
    assert page.tags.count("polyline") == len(scores["models"]) + 1
    assert HOSTILE in page.text
    assert "收入" in page.text
    assert "script" not in page.tags
    assert page.addresses == ["data:,"]
