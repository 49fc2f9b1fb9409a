"""The explorer in Chromium."""

import json
import math
import re

import numpy as np
from support import HOSTILE, chain

from edgeprobe.report.decoded import write_decoded
from edgeprobe.report.run_page import write_report


def saved(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def errors(graphs, key, threshold):
    """Each trajectory's wrong pairs, worked out apart from the page."""
    logits, cut = iter(graphs["scores"][key]), math.log(threshold / (1 - threshold))
    return [
        sum((next(logits) >= cut) != (hops == 1) for _, _, hops in trajectory["pairs"])
        for trajectory in graphs["trajectories"]
    ]


def options(page):
    return page.eval_on_selector_all("#trajectories option", "all => all.map(o => +o.value)")


def test_it_opens_on_the_best_scorer_and_its_totals_are_the_tables(hostile_run, visit):
    page, results = visit(hostile_run), saved(hostile_run, "results")
    assert page.input_value("#layer") == "attention"
    tables = {"attention": results["relational"]["probe"], "pooled": results["decoded"]["held_out"]}
    for scorer, table in tables.items():
        page.select_option("#layer", scorer)
        page.select_option("#trajectories", "5")
        assert page.input_value("#layer") == scorer
        assert "Precision {precision:.3f}, recall {recall:.3f}".format(**table) in page.inner_text(
            "#totals"
        )
        assert 0 < float(page.inner_text("#cut")) < 1


def test_the_counts_agree_with_the_picture(hostile_run, visit):
    page = visit(hostile_run, "#explorer&scorer=3&threshold=0.56&sort=worst")
    expected = errors(saved(hostile_run, "graphs"), "direct/3", 0.56)
    assert [expected[k] for k in options(page)] == sorted(expected, reverse=True)
    page.set_viewport_size({"width": 390, "height": 800})
    for number in options(page)[:4]:
        page.select_option("#trajectories", str(number))
        drawn = {
            kind: page.locator(f"#arcs .{kind}").count() for kind in ("found", "missed", "spurious")
        }
        assert drawn == {
            k: int(n) for n, k in re.findall(r"(\d+) (\w+)", page.inner_text("#legend"))[:3]
        }
        assert drawn["missed"] + drawn["spurious"] == expected[number] > 0
        assert page.inner_text("#trajectories option:checked").endswith(f"{expected[number]} wrong")
        assert page.evaluate("$('arcs').getBBox().width <= $('arcs').clientWidth")


def test_a_click_ranks_a_calls_sources_and_marks_the_values(hostile_run, visit):
    page, graphs = visit(hostile_run), saved(hostile_run, "graphs")
    first = graphs["trajectories"][0]
    assert first["messages"][1]["text"][:40] in page.inner_text("#conversation .by-user")
    source, target = max(((i, j) for i, j, hops in first["pairs"] if hops == 1), key=lambda p: p[1])
    page.click('#conversation [data-call="1"]')
    page.focus(f'#conversation [data-call="{target}"]')
    page.keyboard.press("Enter")
    scored = zip(first["pairs"], graphs["scores"]["direct/attention"], strict=False)
    ranked = [i for _, i in sorted((-logit, i) for (i, j, _), logit in scored if j == target)]
    summaries = page.locator("#detail .quote .name").all_inner_texts()
    assert [int(re.search(r"of call (\d+)", text)[1]) for text in summaries] == ranked[:8]
    card = page.locator("#detail .quote").nth(ranked.index(source))
    assert (
        card.locator("mark").first.inner_text()
        == first["evidence"][f"{source},{target}"]["shown"][0]["value"]
    )
    assert page.inner_text(f'[data-row="{ranked[0]}"] .relation') == "rank 1"
    assert "</script><img src=x" in page.inner_text("#detail")
    assert page.locator("img").count() == 0
    card.click()
    assert page.inner_text("#detail h3").startswith(f"Call {source}:")


def test_a_call_with_no_source_ranks_none(hostile_run, visit):
    page = visit(hostile_run, "#explorer&scorer=3&threshold=0.99&call=2")
    assert "gives this call no source" in page.inner_text("#detail")
    assert "rank" not in page.inner_text("#conversation")


def test_the_sidebar_keeps_the_call_in_the_address(hostile_run, visit):
    page = visit(hostile_run, "#explorer&trajectory=3&call=1")
    detail, section = page.inner_text("#detail"), page.locator("nav a").last
    name = section.get_attribute("href")
    section.click()
    page.wait_for_url(f"**{name}&trajectory=3&call=1*")
    address = page.url
    page.goto("about:blank")
    page.goto(address)
    assert page.inner_text("#detail") == detail
    assert page.locator(name).bounding_box()["y"] < page.viewport_size["height"]


def test_a_link_and_back_return_to_the_same_call(hostile_run, visit):
    page = visit(hostile_run)
    opening = page.inner_text("#detail")
    page.select_option("#trajectories", "3")
    page.select_option("#layer", "pooled")
    page.click('#arcs [data-call="1"]:not(.arc)')
    address, detail = page.url, page.inner_text("#detail")
    page.select_option("#trajectories", "4")
    assert page.inner_text("#detail") != detail
    page.go_back()
    assert page.inner_text("#detail") == detail
    page.go_back()
    page.go_back()
    assert page.inner_text("#detail") == opening
    page.goto("about:blank")
    page.goto(address)
    assert (page.inner_text("#detail"), page.input_value("#layer")) == (detail, "pooled")
    assert page.evaluate("Math.abs($('explorer').getBoundingClientRect().top)") < 80
    page.goto(address.partition("#")[0] + "#explorer&trajectory=x&call=-1&scorer=<b>&threshold=9")
    assert page.inner_text("#detail") == opening


def test_search_shows_the_match_and_keeps_the_selection(hostile_run, visit):
    page = visit(hostile_run, "#explorer&trajectory=7&call=1")
    every, detail = saved(hostile_run, "graphs")["trajectories"], page.inner_text("#detail")
    page.fill("#search", "no such text")
    assert page.inner_text("#count").startswith("0 of 16")
    page.select_option("#sort", "worst")
    assert (page.input_value("#trajectories"), page.inner_text("#detail")) == ("7", detail)
    said = every[7]["messages"][1]["text"][-30:].strip()
    page.fill("#search", said.upper())
    assert sorted(options(page)) == [
        k for k, t in enumerate(every) if any(said in m["text"] for m in t["messages"])
    ]
    assert page.locator("#conversation mark").first.inner_text() == said
    assert "trajectory=7&call=1" in page.url


def test_many_trajectories_and_a_very_long_one_draw_little(hostile_run, tmp_path, visit):
    graphs = saved(hostile_run, "graphs")
    short, pairs = graphs["trajectories"][0], np.column_stack(np.triu_indices(1000, 1))
    rows = np.c_[pairs, pairs[:, 1] - pairs[:, 0] == 1].tolist()
    long = {
        "id": "long",
        "reward": None,
        "calls": short["calls"][:1] * 1000,
        "evidence": {},
        "pairs": rows,
    }
    few = {**long, "id": "few", "calls": short["calls"][:2], "pairs": rows[:1]}
    graphs |= {"trajectories": [long, *[few] * 9999], "thresholds": {}}
    graphs["scores"] = {"direct/pooled": [1] * (len(rows) + 9999)}
    (tmp_path / "graphs.json").write_text(json.dumps(graphs))
    results = saved(hostile_run, "results")
    (tmp_path / "results.json").write_text(
        json.dumps({k: results[k] for k in ("about", "verdicts")})
    )
    write_report(tmp_path)
    page = visit(tmp_path)
    assert page.inner_text("#count").startswith("10,000 of 10,000")
    assert "only 29 edges into call 999" in page.inner_text("#legend")
    assert page.locator("#explorer *").count() < 8000


def test_decoded_graphs_have_an_explorer(visit, tmp_path):
    trajectory = chain((HOSTILE, {}, "W1234"), ("get", {"id": "W1234"}, ""), id=HOSTILE)
    graph = {"id": HOSTILE, "tools": [HOSTILE, "get"], "edges": [], "probabilities": [[0, 1, 0.7]]}
    graph["trained_on"] = False
    decoded = {"model": "m", "threshold": 0.8, "notes": {}, "graphs": [graph]}
    write_decoded(tmp_path, decoded | {"trained_on": 0}, [trajectory], "value")
    page = visit(tmp_path)
    assert page.inner_text("#detail .quote").startswith("0.700")
    assert (page.inner_text("#cut"), page.locator(".arc.missed").count()) == ("0.800", 1)
