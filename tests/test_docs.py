"""The manual's results tables are those that the committed results give."""

import re
import runpy
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
TOOL = runpy.run_path(str(DOCS / "make_tables.py"))


def test_each_results_table_is_current():
    used = []
    for page in TOOL["pages"]():
        text = page.read_text("utf-8")
        assert text == TOOL["with_tables"](text), f"Run python docs/make_tables.py for {page.name}"
        used += re.findall(r"<!-- table: (\S+) -->", text)
    assert sorted(used) == sorted(TOOL["TABLES"])


def test_no_results_table_is_typed_in():
    for name in ("research/results.md", "research/sources.md"):
        prose = re.sub(r"(?s)<!-- table.*?<!-- end -->", "", (DOCS / name).read_text("utf-8"))
        assert "| --- |" not in prose


def test_each_link_in_the_manual_has_a_target():
    for page in TOOL["pages"]():
        for path, anchor in re.findall(
            r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, (page.name, path, anchor)
