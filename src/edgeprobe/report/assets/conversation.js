// A conversation, and one call's ranked sources. Text from logs only ever becomes text nodes.
const SPEAKERS = {
  system: "System", user: "User", assistant: "Agent", tool: "Output",
  harness: "Harness", content: "Attachment", agent: "Another agent",
};
const ROW_LENGTH = { user: 600, assistant: 300, system: 120, tool: 160, call: 160, harness: 120, content: 160, agent: 300 };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** A pattern that captures any of these texts, or null if there is none. */
function anyOf(texts, flags = "") {
  const longestFirst = texts.filter(Boolean).sort((a, b) => b.length - a.length);
  const escaped = longestFirst.map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return escaped.length ? new RegExp(`(${escaped.join("|")})`, flags) : null;
}

function marked(text, pattern) {
  return pattern ? text.split(pattern).map((part, k) => k % 2 ? element("mark", "", part) : part) : [text];
}

/** The start of a text, or the part of it round the first match. */
function excerpt(text, length, pattern) {
  const match = pattern?.exec(text);
  const start = match && match.index + match[0].length > length ? Math.max(0, match.index - 40) : 0;
  const end = Math.max(start + length, match ? match.index + match[0].length : 0);
  return [start ? "…" : "", ...marked(text.slice(start, end), pattern), end < text.length ? "…" : ""];
}

function riskBadge({ risk, is_flagged }) {
  return risk && element("span", is_flagged ? "risk flagged" : "risk", risk);
}

function showConversation(trajectory, query) {
  const pattern = anyOf([query], "i"), rows = document.createDocumentFragment();
  trajectory.messages.forEach(({ role, text, calls }, place) => {
    const isAnswer = role === "tool" && calls.length > 0;
    if (isAnswer || text) {
      const said = isAnswer ? trajectory.calls[calls[0]].output ?? "(no answer)" : text;
      const label = element("b", "", isAnswer ? `Output ${calls[0]}: ` : `${SPEAKERS[role]}: `);
      const row = rows.appendChild(element("li", role, label, ...excerpt(said, ROW_LENGTH[role], pattern)));
      row.dataset.message = place;
    }
    for (const number of role === "assistant" ? calls : []) {
      const call = trajectory.calls[number], explained = trajectory.explained?.[number];
      const button = element("button", "", element("b", "", `Call ${number}: `, ...marked(call.tool, pattern)),
        " ", ...excerpt(call.arguments, ROW_LENGTH.call, pattern), " ", explained ? riskBadge(explained) : "");
      button.dataset.call = number;
      rows.append(element("li", "", button));
    }
  });
  $("conversation").replaceChildren(rows);
}

/** Show a call's sources, best first. Each has a `message`, `score`, `name` and `text` nodes. */
function showSources(call, heading, sources, footnote) {
  const list = $("conversation");
  for (const old of list.querySelectorAll("[aria-pressed], [data-rank]")) {
    old.removeAttribute("aria-pressed");
    old.removeAttribute("data-rank");
  }
  list.querySelector(`[data-call="${call}"]`)?.setAttribute("aria-pressed", "true");
  const cards = sources.map(({ message, score, name, remark, text }, rank) => {
    if (rank < 3) list.querySelector(`[data-message="${message}"]`)?.setAttribute("data-rank", rank + 1);
    const summary = element("summary", "", element("b", "", score), ` ${name} `, remark ?? "");
    const card = element("details", "", summary, element("pre", "", ...text));
    card.open = rank < 2 || Boolean(remark);
    return element("li", "", card);
  });
  $("detail").replaceChildren(...heading, element("ol", "sources", ...cards), element("p", "note", footnote));
}

/** Scroll the conversation, and not the page, to a row that is out of sight. */
function reveal(row) {
  const list = $("conversation"), top = row?.offsetTop ?? 0;
  if (top < list.scrollTop || top > list.scrollTop + list.clientHeight - 30) list.scrollTop = top - list.clientHeight / 2;
}
