"""The explorer in Chromium."""

import json
import math
import re

import numpy as np
from support import HOSTILE, ask, chain

import edgeprobe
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
    assert first["messages"][1]["text"][:40] in page.inner_text("#conversation .user")
    source, target = max(((i, j) for i, j, hops in first["pairs"] if hops == 1), key=lambda p: p[1])
    page.click('#conversation [data-call="1"]')
    page.focus(f'#conversation [data-call="{target}"]')
    page.keyboard.press("Enter")
    scored = zip(first["pairs"], graphs["scores"]["direct/attention"], strict=False)
    ranked = [i for _, i in sorted((-logit, i) for (i, j, _), logit in scored if j == target)]
    summaries = page.locator("#detail summary").all_inner_texts()
    assert [int(re.search(r"of call (\d+)", text)[1]) for text in summaries] == ranked[:8]
    card = page.locator("#detail details").nth(ranked.index(source))
    assert (
        card.locator("mark").first.inner_text()
        == first["evidence"][f"{source},{target}"]["shown"][0]["value"]
    )
    assert page.inner_text('[data-rank="1"]').startswith(f"Output {ranked[0]}")
    assert "</script><img src=x" in page.inner_text("#detail")
    assert page.locator("img").count() == 0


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


def test_search_covers_what_the_user_said_and_shows_the_match(hostile_run, visit):
    page, every = visit(hostile_run), saved(hostile_run, "graphs")["trajectories"]
    page.fill("#search", "no such text")
    assert "No trajectory" in page.inner_text("#detail")
    said = every[7]["messages"][1]["text"][-30:].strip()
    page.fill("#search", said.upper())
    assert options(page) == [
        k for k, t in enumerate(every) if any(said in m["text"] for m in t["messages"])
    ]
    assert page.locator("#conversation .user mark").first.inner_text() == said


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
    decoded = {"model": "m", "threshold": 0.8, "notes": {}, "graphs": [graph]}
    write_decoded(tmp_path, decoded, [trajectory], "value")
    page = visit(tmp_path)
    assert page.inner_text("#detail summary").startswith("0.700")
    assert (page.inner_text("#cut"), page.locator(".arc.missed").count()) == ("0.800", 1)


def test_text_in_a_users_turn_is_shown_as_its_authors(visit, tmp_path):
    talk = [{"role": "user", "author": who, "content": "Go."} for who in ("content", "user")]
    edgeprobe.explain([*talk, ask(("1", "a", "{}"))], text_only=True, out=tmp_path)
    page = visit(tmp_path)
    assert page.locator("#conversation li > b").all_inner_texts() == ["Attachment: ", "User: "]
    assert "flagged" not in page.inner_text("#trajectories")


def test_the_page_of_explain_opens_on_the_riskiest_call_and_links_its_chain(
    visit, tmp_path, tiny_qwen
):
    log = chain(("a", {}, HOSTILE), ("b", {"x": HOSTILE}, "W1234"), ("c", {"id": "W1234"}, ""))
    calls = edgeprobe.explain(log, model=tiny_qwen, out=tmp_path)["explanations"]
    page = visit(tmp_path)
    riskiest = max(calls, key=lambda call: call["risk"])["call"]
    assert f"call {riskiest}:" in page.inner_text("#detail h3")
    page.click('[data-call="2"]')
    assert page.locator(".chain mark").all_inner_texts()[::2] == ["W1234", "Help with this."]
    page.click(".chain a >> nth=1")
    page.wait_for_selector("#detail h3:has-text('call 0:')")
    assert "used by call 1" in page.inner_text("#detail")
    assert page.locator("img").count() == 0
