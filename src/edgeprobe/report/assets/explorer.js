// The explorer's state lives in the address, so that a link or Back returns to the same call.
const { trajectories, scores, thresholds, names, start } = JSON.parse($("graphs").textContent);
const MOST_LISTED = 200, MOST_SOURCES = 8;
const DEFAULTS = { trajectory: "0", call: "", scorer: "", edges: "direct", threshold: "", search: "", sort: "file" };
const STROKES = { found: "━", missed: "┄", spurious: "╍" };
const unpacked = {}, drawn = {};
let state, tallies, listed, firstRow = 0;
for (const trajectory of trajectories) {
  trajectory.firstRow = firstRow;
  firstRow += trajectory.pairs.length;
}

const chance = (logit) => 1 / (1 + Math.exp(-logit));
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
  const kinds = { found: 0, missed: 0, spurious: 0 };
  eachPair(number, (i, j, logit, kind) => kind && kinds[kind]++);
  return { ...kinds, errors: kinds.missed + kinds.spurious };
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
  const pattern = patternOf(state.search), direction = { worst: -1, best: 1 }[state.sort] ?? 0;
  const isNamed = (number) => Number(trajectories[number].id.toLowerCase() === state.search.trim().toLowerCase());
  const matches = (trajectory) => trajectory.id.search(pattern) >= 0 || searchLog(trajectory, pattern).length > 0;
  listed = [...trajectories.keys()].filter((number) => !pattern || matches(trajectories[number]));
  listed.sort((a, b) => isNamed(b) - isNamed(a) || direction * (tallies[a].errors - tallies[b].errors));
}

/** The open trajectory stays in the list, whatever the search and the order. */
function showList(number) {
  const some = listed.slice(Math.max(0, listed.indexOf(number) - MOST_LISTED / 2)).slice(0, MOST_LISTED);
  const leading = listed.slice(0, MOST_LISTED / 2).filter((k) => !some.includes(k));
  const options = [...leading, ...some].map((k) => [k, `${trajectories[k].id} · ${count(tallies[k].errors)} wrong`]);
  const stray = listed.includes(number) ? [] : [[number, `${trajectories[number].id} · no match`]];
  offer($("trajectories"), [...stray, ...options], number);
  $("count").textContent = `${count(listed.length)} of ${count(trajectories.length)} trajectories` +
    (patternOf(state.search) ? " match" : "") + (options.length < listed.length ? `; ${count(options.length)} are listed` : "");
}

/** What leads to a call. A message has no view of its own here. */
function callButton({ call }, ...children) {
  const node = element(call === undefined ? "div" : "button", "", ...children);
  if (call !== undefined) node.dataset.call = call;
  return node;
}

function showConversation(trajectory) {
  const pattern = patternOf(state.search), hits = pattern ? searchLog(trajectory, pattern) : [];
  $("conversation").replaceChildren(element("div", "",
    pattern && element("p", "aside", hits.length ? `Found in ${counted(hits.length, "text")} here. Clear the search to see the conversation.` : "No text in this trajectory matches."),
    hits.length ? hitList(hits, pattern, callButton) : conversationList(trajectory, callButton)));
}

function showArcs(number, call, edges) {
  const trajectory = trajectories[number], arcs = drawArcs(trajectory, edges, call), cut = chance(cutOf(number));
  $("legend").replaceChildren(
    ...Object.entries(STROKES).map(([kind, stroke]) => element("b", kind, `${stroke} ${count(tallies[number][kind])} ${kind}`)),
    arcs.length < edges.length ? `This trajectory is long, so only ${arcs.length} edges into call ${call} are drawn.` : "",
    trajectory.reward === null ? "" : ` The task's reward is ${trajectory.reward}.`);
  $("cut").textContent = cut.toFixed(3);
  $("threshold").value = cut;
  $("reset").disabled = !state.threshold;
}

/** An earlier call with its score, and the values that the oracle saw go from it into `call`. */
function sourceCard(trajectory, call, { i, logit, kind }) {
  const { tool, output } = trajectory.calls[i], spans = trajectory.evidence[`${i},${call}`] ?? [];
  const card = callButton({ call: i },
    element("span", "name", element("b", "chance", chance(logit).toFixed(3)), element("b", "", `Output of call ${i}`),
      element("span", "gist", tool), kind && element("span", kind, kind)),
    spans.length ? spans.map((span) => excerpt(trajectory, [span], 80)) : output !== null && excerpt(trajectory, [[output, 0, 0]], 140));
  card.className = "quote";
  return card;
}

function showCall(number, call) {
  const trajectory = trajectories[number], edges = [], candidates = [];
  eachPair(number, (i, j, logit, kind) => {
    if (kind) edges.push({ i, j, logit, kind });
    if (j === call) candidates.push({ i, logit, kind });
  });
  showArcs(number, call, edges);
  const ranked = candidates.sort((a, b) => b.logit - a.logit), marks = { pattern: patternOf(state.search) };
  // Some output always has the highest score, but only one that passes the threshold is a source.
  const sources = ranked.filter(({ kind }) => kind === "found" || kind === "spurious");
  const firsts = ranked.filter(({ kind }, rank) => rank < MOST_SOURCES || kind === "found" || kind === "missed");
  const note = !ranked.length ? "No earlier call has a score for this one."
    : `${sources.length ? "" : "No score reaches the threshold, so the scorer gives this call no source. "}` +
      "Each number is the scorer's chance of an edge. The marks are values that the oracle saw the call take.";
  $("detail").replaceChildren(element("div", "",
    element("h3", "", `Call ${call}: ${trajectory.calls[call].tool}`),
    argumentsBlock(trajectory, call, marks),
    element("h4", "", "Where it may have come from"),
    element("p", "aside", note),
    growingList("ol", "cards", [...new Set([...firsts, ...ranked])], Math.min(firsts.length, 4 * MOST_SOURCES), (one) => sourceCard(trajectory, call, one)),
    element("h4", "", "Its output"),
    outputBlock(trajectory, call, marks)));
  const ranks = new Map(sources.slice(0, 3).map(({ i }, rank) => [i, `rank ${rank + 1}`]));
  scrollWithin($("conversation"), markRows($("conversation"), { call }, ranks));
}

/** The number in the address, if the list has such an item. */
const chosenFrom = (list, given) => /^\d+$/.test(given) && Number(given) in list ? Number(given) : undefined;

function show() {
  showScorers();
  const scoring = [scoreKey(), state.threshold];
  if (isStale("tallies", scoring)) {
    tallies = trajectories.map(tally);
    showTotals();
  }
  if (isStale("list", scoring, state.search, state.sort)) listTrajectories();
  const number = chosenFrom(trajectories, state.trajectory) ?? 0, trajectory = prepared(trajectories[number]);
  // It opens on the last call that has an edge.
  const call = chosenFrom(trajectory.calls, state.call) ?? trajectory.pairs.findLast(([, , hops]) => hops === 1)?.[1] ?? trajectory.calls.length - 1;
  Object.assign(state, { trajectory: `${number}`, call: `${call}` });
  $("search").value = state.search;
  $("sort").value = state.sort;
  showList(number);
  if (isStale("conversation", number, state.search)) showConversation(trajectory);
  showCall(number, call);
}

/** The address of a section of the page, with the explorer's state. */
function addressOf(section) {
  const fields = Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name] || name === "trajectory");
  return `#${section}&${new URLSearchParams(fields)}`;
}

/** Change the state. A choice of trajectory or call is a step that Back undoes. */
function change(changes, isStep) {
  Object.assign(state, changes);
  show();
  history[isStep ? "pushState" : "replaceState"](null, "", addressOf("explorer"));
}

function followAddress() {
  const [section, ...fields] = location.hash.slice(1).split("&");
  // A link to a section has no state, so it takes the explorer's along.
  if (state && section && !fields.length) return history.replaceState(null, "", addressOf(section));
  const given = new URLSearchParams(fields.length ? fields.join("&") : start);
  state = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, given.get(name) ?? value]));
  show();
  if (fields.length) $(section)?.scrollIntoView();
}

for (const [id, name] of Object.entries({ layer: "scorer", target: "edges", threshold: "threshold" })) {
  $(id).addEventListener("input", () => change({ [name]: $(id).value }));
}
for (const id of ["search", "sort"]) $(id).addEventListener("input", () => change({ [id]: $(id).value }));
$("reset").addEventListener("click", () => change({ threshold: "" }));
$("trajectories").addEventListener("input", () => change({ trajectory: $("trajectories").value, call: "" }, true));
$("explorer").addEventListener("click", (event) => {
  const call = event.target.closest("[data-call]")?.dataset.call;
  if (call !== undefined) change({ call }, true);
});
addEventListener("hashchange", followAddress);
addEventListener("resize", () => isStale("width", innerWidth) && show());
followAddress();
