// The explorer's state lives in the address, so that a link or Back returns to the same call.
const { trajectories, scores, thresholds, names, start } = JSON.parse($("graphs").textContent);
const IS_SCORED = Object.keys(scores).length > 0, MOST_LISTED = 200, MOST_SOURCES = 8;
const DEFAULTS = { trajectory: "0", call: "", scorer: "", edges: "direct", threshold: "", search: "", sort: "file" };
const STROKES = { found: "━", missed: "┄", spurious: "╍" };
const unpacked = {}, drawn = {};
let state, tallies, listed, firstRow = 0;
for (const trajectory of trajectories) {
  trajectory.firstRow = firstRow;
  firstRow += trajectory.pairs.length;
}

const chance = (logit) => 1 / (1 + Math.exp(-logit));
const count = (number) => number.toLocaleString("en");
const scoreKey = () => `${state.edges}/${state.scorer}`;

function logits() {
  if (!unpacked[scoreKey()]) {
    const text = atob(scores[scoreKey()]), bytes = new Uint8Array(text.length);
    for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
    unpacked[scoreKey()] = new Float32Array(bytes.buffer);
  }
  return unpacked[scoreKey()];
}

/** The logit at which a trajectory's scores are cut: the user's, or else that of the tables. */
function cutOf(number) {
  const own = Number(state.threshold);
  return Math.fround(own ? Math.log(own / (1 - own)) : thresholds[scoreKey()]?.[number] ?? 0);
}

/** Call `visit(i, j, logit, kind)` for each pair. The kind is null where both sides see no edge. */
function eachPair(number, visit) {
  const { pairs, firstRow } = trajectories[number], own = logits(), cut = cutOf(number);
  const direct = state.edges === "direct";
  for (let row = 0; row < pairs.length; row++) {
    const pair = pairs[row], logit = own[firstRow + row], isEdge = direct ? pair[2] === 1 : pair[2] > 1;
    visit(pair[0], pair[1], logit, logit >= cut ? (isEdge ? "found" : "spurious") : isEdge ? "missed" : null);
  }
}

function tally(trajectory, number) {
  if (!IS_SCORED) return { errors: Object.values(trajectory.explained).filter((call) => call.is_flagged).length };
  const found = { found: 0, missed: 0, spurious: 0 };
  eachPair(number, (i, j, logit, kind) => kind && found[kind]++);
  return { ...found, errors: found.missed + found.spurious };
}

function searchText(trajectory) {
  return trajectory.text ??= [
    trajectory.id,
    ...trajectory.messages.map((message) => message.text),
    ...trajectory.calls.flatMap((call) => [call.tool, call.arguments, call.output]),
  ].join("\n").toLowerCase();
}

/** Say whether a part of the page depends on other values than when it was last drawn. */
function isStale(part, ...values) {
  const before = drawn[part];
  return before !== (drawn[part] = JSON.stringify(values));
}

function offer(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}

function showScorers() {
  const keys = Object.keys(scores).map((key) => key.split("/"));
  const targets = [...new Set(keys.map(([target]) => target))];
  if (!targets.includes(state.edges)) state.edges = targets[0];
  const scorers = keys.filter(([target]) => target === state.edges).map(([, scorer]) => scorer);
  state.scorer = [state.scorer, start.scorer, "pooled", scorers[0]].find((name) => scorers.includes(name));
  if (!(state.threshold > 0 && state.threshold < 1)) state.threshold = "";
  offer($("target"), targets.map((target) => [target, target]), state.edges);
  offer($("layer"), scorers.sort((a, b) => (+a + 1 || 0) - (+b + 1 || 0)).map((s) => [s, names[s]]), state.scorer);
}

function showTotals() {
  const [found, missed, spurious] = Object.keys(STROKES).map((kind) => tallies.reduce((sum, own) => sum + own[kind], 0));
  const share = (whole) => whole ? (found / whole).toFixed(3) : "undefined";
  const asInTables = !state.threshold && thresholds[scoreKey()] ? " The thresholds are those of the tables." : "";
  $("totals").textContent = `In all trajectories: ${count(found)} found, ${count(missed)} missed, ${count(spurious)} spurious. ` +
    `Precision ${share(found + spurious)}, recall ${share(found + missed)}.${asInTables}`;
}

function listTrajectories() {
  const query = state.search.trim().toLowerCase(), direction = { worst: -1, best: 1 }[state.sort] ?? 0;
  const isNamed = (number) => Number(trajectories[number].id.toLowerCase() === query);
  listed = [...trajectories.keys()].filter((number) => !query || searchText(trajectories[number]).includes(query));
  listed.sort((a, b) => isNamed(b) - isNamed(a) || direction * (tallies[a].errors - tallies[b].errors));
}

function showList(number) {
  const from = Math.max(0, listed.indexOf(number) - MOST_LISTED / 2), some = listed.slice(from, from + MOST_LISTED);
  // Without a model no call has a risk, and "0 flagged" would read as an all-clear.
  const isChecked = (k) => IS_SCORED || Object.values(trajectories[k].explained).some((call) => call.risk);
  const label = (k) => trajectories[k].id + (isChecked(k) ? ` · ${count(tallies[k].errors)} ${IS_SCORED ? "wrong" : "flagged"}` : "");
  offer($("trajectories"), some.map((k) => [k, label(k)]), number);
  $("count").textContent = `${count(listed.length)} of ${count(trajectories.length)} trajectories` +
    (some.length < listed.length ? `; ${count(from + 1)} to ${count(from + some.length)} are listed` : "");
}

/** The call to open on: the last with an edge, or the one with the highest risk. */
function firstChoice({ pairs, explained, calls }) {
  if (!explained) return pairs.findLast(([, , hops]) => hops === 1)?.[1] ?? calls.length - 1;
  return Number(Object.keys(explained).sort((a, b) => explained[b].risk.localeCompare(explained[a].risk))[0]);
}

/** The strings and numbers in a call's arguments, which are marked in its sources. */
function valuesOf({ arguments: text }) {
  const found = [...text.matchAll(/"((?:[^"\\]|\\.)*)"(\s*:)?|(-?\d[\d.]*)/g)].filter((match) => !match[2]);
  return found.map((match) => match[1] ?? match[3]).filter((value) => value.length >= 3);
}

function showScored(number, call, heading) {
  const trajectory = trajectories[number], edges = [], candidates = [], cut = chance(cutOf(number));
  eachPair(number, (i, j, logit, kind) => {
    if (kind) edges.push({ i, j, logit, kind });
    if (j === call) candidates.push({ i, logit, kind });
  });
  const arcs = drawArcs(trajectory, edges, call);
  $("legend").replaceChildren(
    ...Object.entries(STROKES).map(([kind, stroke]) => element("b", kind, `${stroke} ${count(tallies[number][kind])} ${kind}`)),
    arcs.length < edges.length ? `This trajectory is long, so only ${arcs.length} edges into call ${call} are drawn.` : "",
    trajectory.reward === null ? "" : ` The task's reward is ${trajectory.reward}.`);
  $("cut").textContent = cut.toFixed(3);
  $("threshold").value = cut;
  $("reset").disabled = !state.threshold;
  const pattern = anyOf(valuesOf(trajectory.calls[call]));
  const ranked = candidates.sort((a, b) => b.logit - a.logit);
  const shown = ranked.filter(({ kind }, rank) => rank < MOST_SOURCES || kind === "found" || kind === "missed").slice(0, 4 * MOST_SOURCES);
  const sources = shown.map(({ i, logit, kind }) => {
    const excerpts = (trajectory.evidence[`${i},${call}`]?.shown ?? []).map((item) => item.output).filter(Boolean);
    return {
      message: trajectory.messages.findIndex(({ role, calls }) => role === "tool" && calls[0] === i),
      score: chance(logit).toFixed(3),
      name: `the output of call ${i}, ${trajectory.calls[i].tool}`,
      remark: kind && element("b", kind, kind),
      text: excerpts.length
        ? excerpts.flatMap(([before, value, after], k) => [k ? "\n\n" : "", before, element("mark", "", value), after])
        : marked(trajectory.calls[i].output ?? "(no answer)", pattern),
    };
  });
  const more = ranked.length - shown.length;
  showSources(call, heading, sources, !ranked.length ? "No earlier call has a score for this one." :
    `${more ? `${count(more)} more sources are not shown. ` : ""}The marks are values that the call took, or shares with the output. The scorer does not choose them.`);
}

function showExplained(number, call, heading) {
  const story = trajectories[number].explained[call];
  if (!story) return showSources(call, heading, [], "This call was not explained.");
  const highlighted = (pieces) => pieces.map(([text, isMarked]) => isMarked ? element("mark", "", text) : text);
  const linkTo = (other, text) => Object.assign(element("a", "", text), {
    href: `#explorer&${new URLSearchParams({ trajectory: number, call: other })}`,
  });
  const origins = story.origins.map(([part, source]) => element("li", "", element("b", "", part), ` ← ${source}`));
  const chain = story.chain.map(({ name, call, pieces }) =>
    element("li", "", call === null ? name : linkTo(call, name), ": ", element("code", "", ...highlighted(pieces))));
  const users = story.used_by.flatMap((other, k) => [k ? ", " : "Its output was used by ", linkTo(other, `call ${other}`)]);
  heading[0].append(" ", riskBadge(story));
  heading.push(
    ...story.sentences.map((sentence) => element("p", "", sentence)),
    element("ul", "", ...origins),
    element("p", "", story.chain.length ? "Its chain, back to the user:" : "No earlier text leads to it."),
    element("ol", "chain", ...chain),
    element("p", "", ...users));
  const sources = story.sources.map((source) => ({ ...source, text: highlighted(source.pieces) }));
  showSources(call, heading, sources, sources.length ? "The marks are the passages that score highest." : "No passage stands out.");
}

function show() {
  if (IS_SCORED) showScorers();
  const scoring = [scoreKey(), state.threshold];
  if (isStale("tallies", scoring)) {
    tallies = trajectories.map(tally);
    if (IS_SCORED) showTotals();
  }
  if (isStale("list", scoring, state.search, state.sort)) listTrajectories();
  if (!listed.includes(Number(state.trajectory || NaN))) Object.assign(state, { trajectory: `${listed[0] ?? ""}`, call: "" });
  const number = Number(state.trajectory || NaN), trajectory = trajectories[number];
  $("search").value = state.search;
  $("sort").value = state.sort;
  showList(number);
  if (!trajectory) {
    for (const id of ["arcs", "legend", "conversation"]) $(id)?.replaceChildren();
    delete drawn.conversation;
    return $("detail").replaceChildren("No trajectory matches the search.");
  }
  const isNew = isStale("conversation", number, state.search);
  if (isNew) showConversation(trajectory, state.search.trim());
  const call = Object.hasOwn(trajectory.calls, state.call) && Number(state.call) >= 0 ? Number(state.call) : firstChoice(trajectory);
  const { tool, arguments: given } = trajectory.calls[call];
  const heading = [element("h3", "", `Sources of call ${call}: ${tool}`), element("pre", "arguments", given)];
  if (IS_SCORED) showScored(number, call, heading);
  else showExplained(number, call, heading);
  reveal((isNew && $("conversation").querySelector("mark")) || $("conversation").querySelector("[aria-pressed]"));
}

/** Change the state. A choice of trajectory or call is a step that Back undoes. */
function change(changes, isStep) {
  Object.assign(state, changes);
  show();
  const fields = Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name] || name === "trajectory");
  history[isStep ? "pushState" : "replaceState"](null, "", `#explorer&${new URLSearchParams(fields)}`);
}

function followAddress() {
  const isOurs = location.hash.startsWith("#explorer&");
  // Another section's address leaves the explorer as it is.
  if (state && !isOurs && !["", "#explorer"].includes(location.hash)) return;
  const given = new URLSearchParams(isOurs ? location.hash.slice(1) : history.state ?? start);
  if (!state || location.hash !== "#explorer" || history.state) {
    state = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, given.get(name) ?? value]));
  }
  show();
  // The plain address of the section holds no state, so its entry in the history does.
  if (location.hash === "#explorer") history.replaceState({ ...state }, "");
  if (isOurs) $("explorer").scrollIntoView();
}

for (const [id, name] of Object.entries({ layer: "scorer", target: "edges", threshold: "threshold" })) {
  $(id)?.addEventListener("input", () => change({ [name]: $(id).value }));
}
for (const id of ["search", "sort"]) $(id).addEventListener("input", () => change({ [id]: $(id).value, trajectory: "" }));
$("reset")?.addEventListener("click", () => change({ threshold: "" }));
$("trajectories").addEventListener("input", () => change({ trajectory: $("trajectories").value, call: "" }, true));
$("explorer").addEventListener("click", (event) => {
  const call = event.target.closest("[data-call]")?.dataset.call;
  if (call !== undefined) change({ call }, true);
});
addEventListener("popstate", followAddress);
addEventListener("resize", show);
followAddress();
