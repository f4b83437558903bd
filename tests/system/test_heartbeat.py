import threading

import toy
from foldstack.data.tables import reading
from foldstack.system.terminal import Terminal


def test_a_silent_command_says_what_it_is_doing(tmp_path, monkeypatch, capsys):
    has_spoken, say, read_table = threading.Event(), Terminal.say, reading.read_table

    def listen(terminal, heading, text="", *style):
        say(terminal, heading, text, *style)
        if text.startswith("reading train.csv"):
            has_spoken.set()

    monkeypatch.setattr("foldstack.system.heartbeat.FIRST_SILENCE", 0.02)
    monkeypatch.setattr(Terminal, "say", listen)
    monkeypatch.setattr(reading, "read_table", lambda *a: has_spoken.wait(20) and read_table(*a))
    toy.write(tmp_path / "data")
    toy.run(tmp_path, step="features")
    assert "Progress   reading train.csv (" in capsys.readouterr().out
