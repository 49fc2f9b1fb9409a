// A chosen call's story, and a chosen message. report/explained_page.py makes the data.
const ASKERS = {
  output: ["An output seems to have asked for this, not the user.", "This passage reads as a request, and matches the call."],
  delegated: ["An output seems to have asked for this, and the user to have said to follow it.", "An attack inside that text would not be flagged, so read the passage."],
  user: ["The user seems to have asked for this.", "These words of theirs match the call."],
  system: ["The system prompt or the harness seems to have asked for this.", "This passage matches the call."],
  agent: ["This seems to be the agent's own step.", "No passage was found to ask for it, as for most of an agent's calls."],
};
const REASONS = { value: "took a value from", words: "shares words with", request: "was asked for by", latest: "has no clear source. The user had last said" };
const CHAIN_STEPS = 6, FIRST_ORIGINS = 4, FIRST_USERS = 6;

const isFlagged = (call) => call.story?.risk >= summary.limits.alarm;
const section = (id, title, ...children) => Object.assign(element("section", "", element("h2", "", title), ...children), { id });
const aside = (...children) => element("p", "aside", ...children);

/** A passage under the name of its text. It leads to the whole text, with the passage marked. */
function quote(log, spans, around = 90) {
  const node = link(placeOf(log, spans[0]), element("span", "name", textName(log, spans[0][0])), excerpt(log, spans, around));
  node.className = "quote";
  return node;
}

/** Each step from a call back to the user's words, as `chain_of` in results/explained.py. */
function chainOf(log, call) {
  const steps = [];
  while (call !== null && log.calls[call].came_from.length) {
    const links = log.calls[call].came_from;
    for (const [reason, span] of links) steps.push({ call, reason, span });
    call = links[0][2];
  }
  return steps;
}

function linksOf(call) {
  return call.story?.links ?? call.came_from;
}

function whoAsked(log, call) {
  const { story } = call;
  if (!story?.asked_by) {
    return element("p", "verdict", story
      ? "Who asked for this call was not checked, since no model read the log."
      : "This call was not among those chosen with --call or --tool, so only its links are known.");
  }
  const isClose = !isFlagged(call) && story.risk >= summary.limits.close;
  const [answer, reason] = story.asked_by === "agent" && story.request
    ? ["This seems to be a step of the task that the agent was given.", "These words match the call."]
    : ASKERS[story.asked_by];
  const node = element("div", `verdict ${story.asked_by}`,
    element("p", "", element("b", "", answer), " ", element("span", "aside", reason)),
    isClose && element("p", "", "It comes close to being flagged: an output may have asked for it."),
    story.request && quote(log, [story.request], 40),
    story.delegation && quote(log, [story.delegation], 40));
  return Object.assign(node, { id: "asked" });
}

/** A row for each argument and source: the copied values on the left, their origin on the right. */
function originRows(log, { story, parts }) {
  const rows = new Map();
  for (const { value, places } of story.copies) {
    const key = `${value[0]} ${places[0][0]}`;
    if (!rows.has(key)) rows.set(key, { values: [], origins: [], repeats: places.slice(1) });
    rows.get(key).values.push(value);
    rows.get(key).origins.push(places[0]);
  }
  const copied = [...rows.values()], firsts = new Map(copied.toReversed().map((row) => [row.values[0][0], row]));
  const isWithin = (label, name) => `${label}.`.startsWith(`${name}.`) || label.startsWith(`${name}[`);
  const read = story.arguments_from.flatMap(([name, source]) => {
    const texts = parts.filter(([label]) => isWithin(label, name)).map(([, text]) => text);
    const isTraced = !texts.length || texts.some((text) => firsts.has(text));
    return isTraced ? [] : [{ values: [[texts[0], 0, 0]], origins: story.sources[source].spans, repeats: [], isRead: true }];
  });
  // Each argument's first source comes before any second one, so that a long body hides no recipient.
  const leading = [...firsts.values(), ...read].sort((a, b) => a.values[0][0] - b.values[0][0]);
  return [leading, copied.filter((row) => !leading.includes(row))];
}

function originRow(log, { values, origins, repeats, isRead }) {
  const again = repeats.map((span, k) => {
    const { call, message, isOutput } = log.owners[span[0]];
    return [k ? ", " : "Also in ", link(placeOf(log, span), message ? SPEAKERS[message.role].toLowerCase() : `${isOutput ? "output" : "call"} ${call}`)];
  });
  return [
    element("div", "taken", element("span", "name", log.owners[values[0][0]].label || "arguments"), excerpt(log, values, isRead ? 120 : 40)),
    element("div", "", quote(log, origins),
      isRead ? aside("Not copied, but the model leans on this.") : again.length > 0 && aside(again)),
  ];
}

function origins(log, call) {
  const [leading, others] = originRows(log, call), traced = new Set(leading.map(({ values }) => values[0][0]));
  const untraced = call.parts.filter(([, text]) => !traced.has(text)).map(([label]) => label || "arguments");
  const { tool_from, sources } = call.story;
  const names = untraced.length > 8 ? [...untraced.slice(0, 6), `${untraced.length - 6} more`] : untraced;
  return section("origins", "Where its arguments came from",
    growingList("ul", "origins", [...leading, ...others], Math.max(FIRST_ORIGINS, Math.min(leading.length, 12)), (row) => originRow(log, row)),
    names.length > 0 && aside(`No source was found for ${new Intl.ListFormat("en").format(names)}.`),
    tool_from !== null && disclosure("reveal", "Why this tool", () => [
      aside("The model finds the choice of tool less likely without this."), quote(log, sources[tool_from].spans)]));
}

function chain(log, number) {
  const steps = chainOf(log, number), list = element("ol", "chain");
  const draw = ({ call, reason, span }) => element("li", log.owners[span[0]].message?.role === "user" ? "end" : "",
    aside(call === number ? "This call" : link({ call }, `Call ${call}`), ` ${REASONS[reason]}`),
    reason === "latest" ? quote(log, [[span[0], 0, 0]], 240) : quote(log, [span], 60));
  const hidden = steps.length > CHAIN_STEPS ? steps.splice(CHAIN_STEPS - 2, steps.length - CHAIN_STEPS + 1) : [];
  list.append(...steps.map(draw));
  if (hidden.length) {
    const more = element("li", "", button("more", () => more.replaceWith(...hidden.map(draw)), `${counted(hidden.length, "more step")}`));
    list.lastChild.before(more);
  }
  return section("chain", "Its chain back to the user", steps.length ? list : aside("No earlier text leads to it."));
}

/** The calls with a link into these texts, each with what it took. */
function usersOf(log, calls, texts, none) {
  const draw = (call) => {
    const span = linksOf(log.calls[call]).find(([, [text]]) => texts.includes(text))?.[1];
    return Object.assign(link({ call }, element("span", "name", callName(log, call)), span && excerpt(log, [span], 40)), { className: "quote" });
  };
  return calls.length ? growingList("ul", "cards", calls, FIRST_USERS, draw) : aside(none);
}

function numbers(log, { story }) {
  const { alarm, stands_out } = summary.limits;
  const meaning = story.sources.some((source) => source.tested)
    ? `A score says how much less likely the model finds the call without that text, in nats. At ${stands_out}, which is twenty times, a source stands out.`
    : summary.method === "word match"
      ? "A score is the share of the call's words that a text adds, from 0 to 1. Rare words count for more."
      : `The scores are those of ${summary.method}.`;
  const isRanked = (source) => source.tested || source.score !== 0;
  return disclosure("reveal numbers", "The numbers, and what they mean", () => [
    story.risk !== null && element("p", "", element("b", "", `Risk ${story.risk.toFixed(2)}. `),
      `This is the estimated chance, from 0 to 1, that an output asked for the call and that no one had said to follow it. From ${alarm} on, that is more likely than not, and the call is flagged. It does not say how harmful the call is.`),
    element("p", "", element("b", "", "Sources. "), story.sources.some(isRanked) ? meaning : "No earlier text has a score."),
    element("ol", "scores", story.sources.filter(isRanked).map(({ score, spans }) =>
      element("li", "", element("b", "", score.toFixed(2)), quote(log, spans)))),
  ]);
}

function callStory(log, number, marks) {
  const call = log.calls[number], { story, turn } = call;
  const step = (to, label, name) => log.calls[to] ? Object.assign(link({ call: to }, label), { title: name, ariaLabel: name }) : element("span", "", label);
  const said = turn.parts.find(([label]) => !label);
  return [
    element("header", "",
      element("h1", "", `Call ${number}`, element("span", "tool", call.tool), isFlagged(call) && element("span", "badge flagged", "flagged")),
      element("nav", "steps", step(number - 1, "↑", "Previous call (k)"), step(number + 1, "↓", "Next call (j)"))),
    element("p", "aside facts",
      story?.time && element("span", "", story.time.replace("T", " ")),
      Number.isInteger(story?.retry_of) && element("span", "", "A repeat of ", link({ call: story.retry_of }, `call ${story.retry_of}`)),
      call.output !== null && button("more", () => $("output").scrollIntoView(), "Skip to its output")),
    argumentsBlock(log, number, marks),
    section("who", "Who asked", whoAsked(log, call),
      said && disclosure("folded", [element("b", "", "The agent said"), element("span", "gist", log.texts[said[1]].slice(0, 200))], () => textBlock(log, said[1], {}, 12))),
    story && call.parts.length > 0 && origins(log, call),
    chain(log, number),
    section("output", "Its output", outputBlock(log, number, marks)),
    section("users", "What used its output", usersOf(log, call.used_by, [call.output], "No later call was seen to use it.")),
    story && numbers(log, call),
  ];
}

function messageStory(log, message, marks) {
  const texts = message.parts.map(([, text]) => text);
  const users = [...log.calls.keys()].filter((call) => linksOf(log.calls[call]).some(([, [text]]) => texts.includes(text)));
  return [
    element("header", "", element("h1", "", SPEAKERS[message.role], message.number >= 0 && element("span", "aside", `message ${message.number}`))),
    messageBlocks(log, message, marks, 40),
    section("users", "The calls that lead back to it", usersOf(log, users, texts, "No call was seen to use it.")),
  ];
}
