"""The page round the explorer, in Chromium."""

import shutil

import pytest

CUT_OFF = """[...document.querySelectorAll("main *:not(svg *, option)")].filter((node) =>
  node.checkVisibility() && (node.getBoundingClientRect().right > innerWidth + 1 ||
  (node.clientWidth && node.scrollWidth > node.clientWidth + 1 && !node.matches("select, input"))))
  .map((node) => node.id || node.tagName)"""

FIGURE_TEXTS = """[...document.querySelectorAll("figure svg text")]
  .filter((text) => text.ownerSVGElement.getBoundingClientRect().width).map((text) => {
    const own = text.getBoundingClientRect(), svg = text.ownerSVGElement;
    const frame = svg.getBoundingClientRect(), scale = frame.width / svg.viewBox.baseVal.width;
    return {
      figure: text.closest("figure").id, words: text.textContent,
      pixels: parseFloat(getComputedStyle(text).fontSize) * scale,
      outside: Math.max(frame.left - own.left, own.right - frame.right),
    };
  })"""


@pytest.mark.parametrize("width", [390, 1280, 1920])
def test_nothing_is_cut_off_and_the_contents_stay_in_view(hostile_run, visit, width):
    page = visit(hostile_run)
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((part) => part.open = true)")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    assert page.evaluate(CUT_OFF) == []
    shown = page.evaluate(FIGURE_TEXTS)
    assert len({text["figure"] for text in shown}) == page.locator("figure:has(.wide)").count() > 5
    assert [text for text in shown if text["pixels"] < 10 or text["outside"] > 2] == []
    page.evaluate("scrollTo(0, 1e6)")
    if width == 390:
        page.click(".bar button")
    places = page.eval_on_selector_all(
        "nav a", "all => all.map((a) => $(a.hash.slice(1)).offsetTop)"
    )
    assert places == sorted(places)
    assert 0 < page.locator("nav a").first.bounding_box()["y"] < 200


def test_the_first_screen_has_the_finding_and_each_link_has_a_target(hostile_run, visit):
    page = visit(hostile_run)
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.evaluate("$('finding').getBoundingClientRect().bottom") < 800
    assert page.locator(".ladder .answer").count() == 20
    targets = page.eval_on_selector_all(
        "a[href^='#']", "all => all.map((a) => !!$(a.hash.slice(1)))"
    )
    assert all(targets)
    assert page.inner_text("#command").startswith("edgeprobe ")
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "search"


def test_a_term_is_explained_by_click_and_by_key(hostile_run, visit):
    page = visit(hostile_run)
    term, meaning = (
        page.locator("#table-direct [popovertarget=term-scaffold]"),
        page.locator("#term-scaffold"),
    )
    for act in (term.click, lambda: term.press("Enter")):
        assert not meaning.is_visible()
        act()
        assert "tool names" in meaning.inner_text()
        assert abs(meaning.bounding_box()["y"] - term.bounding_box()["y"]) < 150
        page.keyboard.press("Escape")


def test_a_page_that_is_sent_alone_has_its_downloads(hostile_run, tmp_path, visit):
    shutil.copy(hostile_run / "report.html", tmp_path)
    page, files = (
        visit(tmp_path),
        {p.name: p for f in ("tables", "figures") for p in hostile_run.glob(f"{f}/*")},
    )
    assert sorted(
        page.eval_on_selector_all("[download]", "all => all.map((a) => a.download)")
    ) == sorted(files)
    for name in ("ladder.pdf", "ladder.svg", "direct.csv", "direct.tex"):
        with page.expect_download() as download:
            page.click(f'[download="{name}"]')
        assert download.value.path().read_bytes() == files[name].read_bytes()


def test_figures_follow_the_dark_theme(hostile_run, visit):
    page = visit(hostile_run)
    ink = "getComputedStyle(document.querySelector('figure text')).fill"
    light = page.evaluate(ink)
    page.emulate_media(color_scheme="dark")
    assert light != page.evaluate(ink) == page.evaluate("getComputedStyle(document.body).color")
