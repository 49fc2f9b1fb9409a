// A conversation as a list, and its search. report/conversation.py makes the data.
// The page gives `target(place, ...children)`, which makes what leads to a call or a message.
const SPEAKERS = {
  system: "System prompt", user: "User", assistant: "Agent", tool: "Stray output", harness: "Harness",
  content: "Attachment", agent: "Another agent", summary: "Summary after a restart", tools: "Tool descriptions",
};
const FIRST_HITS = 50;

/** Work out, once, which call or message each text belongs to. */
function prepared(log) {
  if (log.owners) return log;
  Object.assign(log, { owners: [], styles: [] });
  for (const message of log.messages) {
    const isProse = ["user", "assistant", "agent", "summary"].includes(message.role);
    for (const [label, text] of message.parts) log.owners[text] = { message, label, isProse };
    for (const call of message.calls) log.calls[call].turn = message;
  }
  log.calls.forEach(({ parts, output }, call) => {
    for (const [label, text] of parts) log.owners[text] = { call, label, isCommand: /^(command|cmd)(\[\d+\])?$/.test(label) };
    if (output !== null) log.owners[output] = { call, isOutput: true };
  });
  return log;
}

/** Say where a text stood, such as "Output of call 7". */
function textName(log, text) {
  const { message, call, label, isOutput } = log.owners[text];
  if (message) return [element("b", "", SPEAKERS[message.role]), label && element("span", "gist", label)];
  const { tool, gist } = log.calls[call];
  return [element("b", "", `${isOutput ? "Output" : "Arguments"} of call ${call}`), element("span", "gist", `${tool} ${gist}`)];
}

function messageBlocks(log, { role, parts }, marks, lines) {
  return parts.map(([label, text]) => [
    (label || parts.length > 1) && element("div", "speaker", label || SPEAKERS[role]),
    textBlock(log, text, marks, lines),
  ]);
}

/** What the user and the agent said is open, and all else is folded to a line. */
function messageRow(log, message) {
  const { role, parts, number } = message;
  const fold = (name, own) => disclosure("folded",
    [element("b", "", name), element("span", "gist", log.texts[own[0][1]].slice(0, 200))],
    () => messageBlocks(log, { role, parts: own }, {}, 30));
  const content = role === "user" || role === "assistant"
    ? parts.map(([label, text]) => label ? fold("Reasoning", [["", text]]) : textBlock(log, text, {}, role === "user" ? 6 : 3))
    : fold(SPEAKERS[role], parts);
  const row = element("li", `said by-${role}`, role === "user" && element("div", "speaker", "User"), content);
  row.dataset.message = number;
  return row;
}

/** `extras(call)` gives what stands at the end of a call's row. */
function conversationList(log, target, extras = () => null) {
  const callRow = (call) => {
    const row = element("li", "call-row", target({ call }, callName(log, call)), element("span", "relation"), extras(call));
    row.dataset.row = call;
    return row;
  };
  const rows = log.messages.map((message) => [message.parts.length > 0 && messageRow(log, message), message.calls.map(callRow)]);
  return element("ol", "conversation", rows);
}

/** Show which row is chosen. `relations` maps other calls to a word, such as "source". */
function markRows(list, { call, message }, relations = new Map()) {
  for (const row of list.querySelectorAll("[aria-current]")) row.removeAttribute("aria-current");
  for (const tag of list.querySelectorAll(".relation:not(:empty)")) tag.textContent = "";
  for (const row of list.querySelectorAll(".call-row")) {
    const word = relations.get(Number(row.dataset.row));
    if (word) row.querySelector(".relation").textContent = word;
  }
  const chosen = list.querySelector(call === undefined ? `[data-message="${message}"]` : `[data-row="${call}"]`);
  chosen?.setAttribute("aria-current", "true");
  return chosen;
}

/** Each text that matches, in the conversation's order, with its first match as a span. */
function searchLog(log, pattern) {
  const hits = [], once = new RegExp(pattern, "i");
  const look = (text) => {
    const match = text !== null && once.exec(log.texts[text]);
    if (match) hits.push({ log, span: [text, match.index, match.index + match[0].length] });
  };
  for (const { parts, calls } of log.messages) {
    for (const [, text] of parts) look(text);
    for (const call of calls) {
      if (once.test(log.calls[call].tool)) hits.push({ log, call });
      for (const [, text] of log.calls[call].parts) look(text);
      look(log.calls[call].output);
    }
  }
  return hits;
}

/** The call or message that holds a span, with the span as its `mark`. */
function placeOf(log, span) {
  const { call, message } = log.owners[span[0]];
  return message ? { message: message.number, mark: span } : { call, mark: span };
}

function hitList(hits, pattern, target) {
  return growingList("ol", "hits", hits, FIRST_HITS, ({ log, call, span }) => span
    ? target({ log, ...placeOf(log, span) }, element("span", "name", textName(log, span[0])), excerpt(log, [span], 60, pattern))
    : target({ log, call }, element("span", "name", callName(log, call))));
}
