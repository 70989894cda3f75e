"""The page, figures and tables that the reports share."""

import base64
import hashlib
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup

from rpdask.reports.figures import draw_figure, write_figures
from rpdask.reports.page import tabulate, write_page

HOSTILE = "<script>alert(1)</script> $x$ & \x01"


def test_a_figure_is_well_formed_and_repeatable(tmp_path):
    first, second = (draw_figure("a", "A", "", lambda ax: ax.set_title(HOSTILE)) for _ in range(2))
    assert first.svg == second.svg
    write_figures([first], tmp_path / "figures")
    texts = list(ElementTree.parse(tmp_path / "figures" / "a.svg").getroot().itertext())
    assert HOSTILE.replace("\x01", "\ufffd") in texts


def test_users_text_stays_text_and_only_our_script_may_run(tmp_path, monkeypatch):
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages" / "__init__.py").touch()
    (tmp_path / "pages" / "one.html").write_text(
        '{% extends "frame.html" %}{% from "parts.html" import table %}'
        "{% block body %}{{ table(rows, sortable=true) }}{% endblock %}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    frame = pd.DataFrame({HOSTILE: [HOSTILE, None], "share": [0.25, np.nan], "n": [1200, 3]})
    rows = tabulate(frame, {"share": ".0%"})
    write_page(tmp_path / "page.html", "pages", "one.html", HOSTILE, rows=rows)
    page = BeautifulSoup((tmp_path / "page.html").read_bytes(), "html.parser")
    assert [cell.text for cell in page("td")] == [HOSTILE, "25%", "1,200", "", "", "3"]
    assert page("td")[1]["data-value"] == "0.25"
    (script,) = page("script")
    allowed = base64.b64encode(hashlib.sha256(script.string.encode()).digest()).decode()
    assert f"script-src 'sha256-{allowed}'" in page.select_one("meta[http-equiv]")["content"]
