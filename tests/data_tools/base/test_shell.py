import shlex
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_tools.base import shell


@given(st.lists(st.text()))
def test_a_posix_shell_reads_back_the_same_words(words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shell, "sys", SimpleNamespace(platform="linux"))
        assert shlex.split(shell.command_line(words)) == words


@pytest.mark.parametrize(
    ("word", "written"),
    [
        (r"C:\Müller\run-1", r"C:\Müller\run-1"),
        (r"C:\Anna's R&D (new)", '"C:\\Anna\'s R&D (new)"'),
        ("a,b", '"a,b"'),
        (r"\\server\pet$\it's", r"'\\server\pet$\it''s'"),
        ("%PATH%", "'%PATH%'"),
    ],
)
def test_windows_gets_its_own_quoting(monkeypatch, word, written):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    assert shell.command_line(["dpnn", word]) == f"dpnn {written}"
