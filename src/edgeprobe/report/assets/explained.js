// The page of `explain`. The address holds the place: a log, a call or message, a mark, a search.
const $ = (id) => document.getElementById(id);
const summary = JSON.parse($("summary").textContent), IS_FOLDER = summary.logs.length > 1;
const SHORT_NAMES = { assistant: "agent", content: "attachment", tool: "output" };
const openLogs = new Map();
// `log` is a number, or undefined on a folder's overview.
let place = {}, search = "";
const drawn = {};

/** A log's text is parsed only when it is first needed, so that a large folder opens quickly. */
function logAt(number) {
  if (!openLogs.has(number)) openLogs.set(number, prepared({ ...JSON.parse($(`log-${number}`).textContent), number }));
  return openLogs.get(number);
}

/** The address of a place. Without a `log`, it is in the open one, and with null in none. */
function addressOf({ log = place.log, call, message, mark }, query = "") {
  const fields = { log: IS_FOLDER ? log?.number ?? log : null, call, message, mark: mark?.join("-"), search: query || null };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => (value ?? null) !== null))}`;
}

function link(to, ...children) {
  return Object.assign(element("a", "", ...children), { href: addressOf(to) });
}

/** Read the address. Whatever in it names nothing on this page is dropped. */
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const number = (name) => /^-?\d+$/.test(given.get(name)) ? Number(given.get(name)) : undefined;
  search = given.get("search") ?? "";
  place = { log: IS_FOLDER ? summary.logs[number("log")] && number("log") : 0 };
  if (place.log === undefined) return;
  const log = logAt(place.log), mark = given.get("mark")?.match(/^(\d+)-(\d+)-(\d+)$/)?.slice(1).map(Number);
  if (log.calls[number("call")]) place.call = number("call");
  else place.message = log.messages.find((message) => message.number === number("message"))?.number;
  if (mark && log.owners[mark[0]]) place.mark = mark;
}

/** A call's flag, and a link to its source. The user's last words are only a fallback, and get none. */
function rowEnd(log, number) {
  const call = log.calls[number], [reason, span] = call.came_from[0] ?? [];
  const flag = isFlagged(call) && element("span", "badge flagged", "flagged");
  if (!span || reason === "latest") return flag;
  const owner = log.owners[span[0]], name = owner.message ? SHORT_NAMES[owner.message.role] ?? owner.message.role : owner.call;
  return [flag, Object.assign(link(placeOf(log, span), `← ${name}`), { className: "from", title: "Where this call came from", tabIndex: -1 })];
}

function showList(log) {
  if (drawn.list !== `${place.log}`) {
    drawn.list = `${place.log}`;
    $("list").replaceChildren(log ? conversationList(log, link, (call) => rowEnd(log, call)) : logList());
    $("list").scrollTop = 0;
  }
  if (!log) return;
  const relations = new Map();
  if (place.call !== undefined) {
    for (const { span } of chainOf(log, place.call)) relations.set(log.owners[span[0]].call, "led to it");
    for (const user of log.calls[place.call].used_by) relations.set(user, "used it");
  }
  scrollWithin($("list"), markRows($("list"), place, relations));
}

function showHits(log) {
  const pattern = patternOf(search), key = `${place.log} ${search}`;
  document.body.classList.toggle("searching", Boolean(pattern));
  $("list-tab").textContent = pattern ? "Matches" : log ? "Conversation" : "Logs";
  for (const hit of $("hits").querySelectorAll("li a")) hit.ariaCurrent = hit.getAttribute("href") === addressOf(place) || null;
  if (drawn.hits === key) return;
  drawn.hits = key;
  if (!pattern) return $("hits").replaceChildren();
  const hits = (log ? [log] : summary.by_risk.map(logAt)).flatMap((one) => searchLog(one, pattern));
  const target = (to, ...children) => link(to, ...children, !log && element("span", "aside", summary.logs[to.log.number].name));
  const heading = element("h2", "", hits.length ? `Found in ${counted(hits.length, "text")}` : "No match", log && IS_FOLDER && [" in this log. ", link({ log: null }, "Search all logs")]);
  heading.role = "status";
  $("hits").replaceChildren(heading, hitList(hits, pattern, target));
  $("hits").scrollTop = 0;
}

function showDetail(log) {
  const isOverview = place.call === undefined && place.message === undefined;
  const marks = { spans: place.mark ? [place.mark] : [], opened: place.mark?.[0], pattern: patternOf(search) };
  const content = !log ? folderOverview() : isOverview ? logOverview(log)
    : place.call !== undefined ? callStory(log, place.call, marks)
    : messageStory(log, log.messages.find(({ number }) => number === place.message), marks);
  $("detail").replaceChildren(element("article", "", content));
  $("detail").scrollTop = history.state?.scrolled ?? 0;
  const cited = place.mark && [...$("detail").querySelectorAll("mark.cited")].find((mark) => !mark.closest(".excerpt"));
  if (history.state?.scrolled === undefined) scrollWithin($("detail"), cited);
  $("detail-tab").textContent = isOverview ? "Overview" : place.call === undefined ? "Message" : `Call ${place.call}`;
  const trail = [IS_FOLDER && link({ log: null }, "All logs"), log && link({}, IS_FOLDER ? summary.logs[place.log].name : "Overview")];
  $("trail").replaceChildren(...trail.filter(Boolean));
}

/** On a phone, only one of the two panes is in sight. */
function showPane(name) {
  document.body.dataset.pane = name;
  for (const pane of ["list", "detail"]) $(`${pane}-tab`).ariaPressed = pane === name;
}

const openLog = () => place.log === undefined ? null : logAt(place.log);

function show() {
  readAddress();
  $("search").value = search;
  $("search").placeholder = place.log === undefined ? "Search all logs" : "Search this log";
  showList(openLog());
  showHits(openLog());
  showDetail(openLog());
  showPane(search && place.call === undefined && place.message === undefined ? "list" : "detail");
}

/** Go to an address, as a step that Back undoes. The search stays. */
function go(address) {
  const fields = new URLSearchParams(address.slice(1));
  if (search) fields.set("search", search);
  history.replaceState({ scrolled: $("detail").scrollTop }, "");
  history.pushState(null, "", `#${fields}`);
  show();
  // A link that was followed may be gone, and the keyboard should then go on from the new story.
  if (document.activeElement === document.body) $("detail").focus({ preventScroll: true });
}

function setSearch(query) {
  $("search").value = search = query;
  history.replaceState(history.state, "", addressOf(place, search));
  // Clearing the search also takes its marks off the open call.
  if (!search) {
    history.replaceState({ scrolled: $("detail").scrollTop }, "");
    showDetail(openLog());
  }
  showHits(openLog());
  if (search) showPane("list");
}

/** The place that a key leads to, if any. */
function placeFor(key) {
  const log = openLog(), { call, message } = place;
  if (key === "Escape") return call !== undefined || message !== undefined ? {} : log && IS_FOLDER && { log: null };
  if (key === "n") {
    if (!log) return summary.notable.find(({ kind }) => kind === "flagged");
    const flagged = [...log.calls.keys()].filter((number) => isFlagged(log.calls[number]));
    return flagged.length && { call: flagged.find((number) => number > call) ?? flagged[0] };
  }
  if (!log) return null;
  if (key === "b") return log.calls[call]?.came_from.length && placeOf(log, log.calls[call].came_from[0][1]);
  // From a message, the next call is the first one after it.
  const after = log.calls.findIndex(({ turn }) => turn.number >= (message ?? 0));
  const next = { j: call + 1, k: call - 1 }, fromMessage = { j: after, k: (after < 0 ? log.calls.length : after) - 1 };
  const chosen = (call === undefined ? fromMessage : next)[key];
  return log.calls[chosen] && { call: chosen };
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isTyping = event.target === $("search"), firstHit = $("hits").querySelector("li a");
  if (event.key === "Escape" && (search || isTyping)) {
    setSearch("");
    $("search").blur();
  } else if (isTyping && event.key === "Enter" && firstHit) {
    firstHit.focus();
    firstHit.click();
  } else if (!isTyping && event.key === "/") {
    $("search").select();
    $("search").focus();
  } else if (!isTyping && placeFor(event.key)) {
    go(addressOf(placeFor(event.key)));
  } else {
    return;
  }
  event.preventDefault();
});
addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(address);
});
$("search").addEventListener("input", () => setSearch($("search").value));
$("skip").addEventListener("click", () => $("detail").focus());
for (const pane of ["list", "detail"]) $(`${pane}-tab`).addEventListener("click", () => showPane(pane));
addEventListener("popstate", show);
show();
