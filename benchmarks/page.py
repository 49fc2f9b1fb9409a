"""How large the page of `explain` is, and how soon it opens and answers in Chromium.

    python benchmarks/page.py LOG_OR_PAGE

A log is explained with no model. For a page with a model's answers, give its report.html.
Each time runs until the next frame is drawn. Beside it stands the processor time of the page's
thread, which other work on the machine changes far less. It exits with 1 if a limit is passed.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import edgeprobe

MOST_BYTES, MOST_MS = 5_000_000, {"open": 2000, "click": 200, "search": 200}
CLICKS = 20
# One letter has a match in nearly every text, and the last has none, so it reads them all.
QUERIES = ("e", "te", "test", "git status", "error", ".md", "no such text anywhere")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

DRAWN = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
OPENED = f"async () => {{ {DRAWN} return performance.now(); }}"
CLICK = "document.querySelectorAll('.call-row > a:first-child')[given].click();"
SEARCH = "$('search').value = given; $('search').dispatchEvent(new Event('input'));"


def timed(action):
    return f"""async (given) => {{
        const started = performance.now(); {action} {DRAWN} return performance.now() - started;
    }}"""


def measure(path):
    """Return each action's milliseconds, as pairs of elapsed time and processor time."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1360, "height": 850})
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return 1000 * next(one["value"] for one in metrics if one["name"] == "TaskDuration")

        def run(script, given):
            before = busy()
            return page.evaluate(script, given), busy() - before

        page.goto(path.resolve().as_uri())
        times = {"open": [(page.evaluate(OPENED), busy())]}
        calls = page.locator(".call-row").count()
        times["click"] = [run(timed(CLICK), k * calls // CLICKS) for k in range(CLICKS)]
        times["search"] = [run(timed(SEARCH), query) for query in (*QUERIES, "")]
        return times


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1])
        if path.suffix != ".html":
            path = edgeprobe.explain(path, text_only=True).save(folder)
        size, times = path.stat().st_size, measure(path)
    print(f"size: {size / 1e6:.1f} MB (the limit is {MOST_BYTES / 1e6:.0f})")
    is_met = size < MOST_BYTES
    for action, pairs in times.items():
        elapsed, busy = zip(*pairs, strict=True)
        print(
            f"{action}: median {statistics.median(elapsed):.0f} ms, slowest {max(elapsed):.0f} ms "
            f"(the limit is {MOST_MS[action]}); processor time at most {max(busy):.0f} ms"
        )
        is_met &= max(elapsed) <= MOST_MS[action]
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
