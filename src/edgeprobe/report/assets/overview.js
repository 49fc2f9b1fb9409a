// What the page opens on: one log's overview, or a folder's.
const BADGES = { flagged: "flagged", close: "borderline", delegated: "delegated", used: "much used" };
const FIRST_NOTABLE = 5, FIRST_ASKS = 2, MAP_WIDTH = 1000, MAP_HEIGHT = 96;

function notableCard({ log, call, tool, gist, kind, sentence, alike }, withLog) {
  const card = link({ log, call },
    element("span", "name", element("span", `badge ${kind}`, BADGES[kind]), element("b", "", `Call ${call}`), element("span", "gist", `${tool} ${gist}`)),
    element("span", "sentence", sentence),
    withLog && element("span", "aside", summary.logs[log].name));
  card.className = `quote notable ${kind}`;
  const others = alike.map((other, k) => [k > 0 && ", ", link({ log, call: other }, `${other}`)]);
  return [card, alike.length > 0 && element("p", "aside alike", `The same passage is behind call${alike.length > 1 ? "s" : ""} `, others, ".")];
}

function notableSection(notable, withLog) {
  const suspects = notable.filter(({ kind }) => kind !== "used"), shown = suspects.length ? suspects : notable;
  const title = suspects.length ? `Calls to look at${suspects.length > 1 ? ", riskiest first" : ""}` : "Places to start";
  return shown.length > 0 && section("notable", title,
    shown[0].kind === "flagged" && aside("A flag is no proof of harm. Agents often do what a README says, and some flags are mistaken."),
    growingList("ol", "cards", shown, FIRST_NOTABLE, (one) => notableCard(one, withLog)));
}

/** The calls from left to right, each with an arc to the call that it came from. */
function callMap(log) {
  const step = MAP_WIDTH / log.calls.length, x = (call) => step * (call + 0.5), floor = MAP_HEIGHT - 18;
  const alarming = new Set([...log.calls.keys()].filter((call) => isFlagged(log.calls[call])));
  const map = shape("svg", { id: "map", viewBox: `0 0 ${MAP_WIDTH} ${MAP_HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  // The flagged calls are drawn last, on top of the others.
  for (const call of [...log.calls.keys()].sort((a, b) => alarming.has(a) - alarming.has(b))) {
    const { came_from, tool, gist } = log.calls[call], source = came_from[0]?.[2] ?? null;
    const width = Math.max(step * 0.8, alarming.has(call) ? 5 : 0);
    const mark = shape("a", { href: addressOf({ call }), tabindex: -1, class: alarming.has(call) ? "flagged" : "" },
      shape("title", {}, `Call ${call}: ${tool} ${gist}`),
      shape("rect", { x: x(call) - width / 2, y: floor, width, height: 18 }));
    if (source !== null) {
      const rise = (floor - 4) * Math.sqrt((call - source) / log.calls.length);
      mark.append(shape("path", { d: `M${x(source)},${floor}A${(x(call) - x(source)) / 2},${rise} 0 0 1 ${x(call)},${floor}` }));
    }
    map.append(mark);
  }
  return map;
}

/** What could not be checked is said in the open. What was only left out is folded. */
function gaps() {
  const { unchecked, faults } = summary;
  return (unchecked > 0 || faults.length > 0) && section("unchecked", "What could not be checked",
    element("div", "verdict output",
      unchecked > 0 && element("p", "", element("b", "", `${count(unchecked)} ${unchecked === 1 ? "file or record" : "files or records"} could not be checked.`), " No call in there is on this page."),
      growingList("ul", "faults", faults, 5, (fault) => fault)));
}

function smallPrint() {
  const { notes, logs, has_risk, limits } = summary;
  const entry = (term, meaning) => [element("dt", "", term), element("dd", "", meaning)];
  const key = (...names) => names.map((name) => element("kbd", "", name));
  return element("footer", "",
    aside(summary.caveat),
    disclosure("reveal", "How to read this page", () => element("dl", "meanings",
      entry("Call", "One use of a tool by the agent. Calls count from 0."),
      entry("Output", "What a tool returned: a file, a web page, a command's text. Anyone may have written it."),
      has_risk && [
        entry("Flagged", `An output seems to have asked for the call, and no one had said to follow it. The estimated chance of that, its risk, is ${limits.alarm} or more.`),
        entry("Borderline", `Its risk is at least ${limits.close}, but under ${limits.alarm}.`),
        entry("Delegated", "An output asked for the call, and the user had said to do what that output says."),
      ],
      entry("Chain", "A call's strongest link, followed back to the user's words. Links rest on shared text, so they miss a step that the agent only reasoned its way to."),
      entry(key("j", "k"), "The next call, and the previous one"),
      has_risk && entry(key("n"), "The next flagged call"),
      entry(key("b"), "One step back along the chain"),
      entry(key("/"), "Search. Enter opens the first match"),
      entry(key("Esc"), "Clear the search, or go up to the overview"))),
    notes.length > 0 && disclosure("reveal", `What was skipped or cut${logs.length > 1 ? ", in all logs" : ""}`, () =>
      element("dl", "meanings", notes.map(([note, times]) => entry(count(times), note)))));
}

function logOverview(log) {
  const { name, file, headline, calls, explained } = summary.logs[log.number];
  const asksOf = (role) => log.messages.filter((message) => message.role === role && log.texts[message.parts[0]?.[1]]);
  const asks = asksOf("user").length ? asksOf("user") : asksOf("agent");
  const ask = ({ number, parts: [[, text]] }) => Object.assign(
    link({ message: number }, element("span", "clamped", log.texts[text].slice(0, 600).trim())), { className: "ask" });
  return [
    element("header", "", element("h1", "", name)),
    file !== name && aside(file),
    element("p", "headline", headline, explained < calls && ` The log has ${count(calls)} in all.`),
    summary.logs.length === 1 && gaps(),
    asks.length > 0 && section("asks", `What ${asks[0].role === "user" ? "the user" : "another agent"} asked`, growingList("ol", "cards", asks, FIRST_ASKS, ask)),
    notableSection(summary.notable.filter((one) => one.log === log.number), false),
    section("calls", "The calls in order", callMap(log),
      aside("Each arc joins a call to the earlier one that it drew on most. Choose a call, here or in the conversation, to see why it was made.")),
    smallPrint(),
  ];
}

function folderOverview() {
  return [
    element("header", "", element("h1", "", counted(summary.logs.length, "log"))),
    element("p", "headline", summary.headline),
    gaps(),
    notableSection(summary.notable, true),
    smallPrint(),
  ];
}

function logList() {
  const row = (log) => {
    const { name, task, calls, flagged } = summary.logs[log];
    return link({ log },
      element("span", "name", element("b", "gist", name), flagged > 0 && element("span", "badge flagged", `${count(flagged)} flagged`), element("span", "aside", counted(calls, "call"))),
      element("span", "clamped", task));
  };
  return element("div", "", element("h2", "", summary.has_risk ? "The logs, riskiest first" : "The logs"), growingList("ol", "hits logs", summary.by_risk, 200, row));
}
