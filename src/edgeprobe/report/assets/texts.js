// A log's texts on the page: coloured, marked, and folded if they are long.
// A span is a text's number, a start and an end. `marks` holds `spans`, and a search's `pattern`.
const LINE_WIDTH = 110, LONGEST_QUOTE = 420;

/** The pattern of a search, in which case and the kind of space do not matter. */
function patternOf(query) {
  const words = query.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").split(/\s+/);
  return words[0] ? new RegExp(words.join("\\s+"), "gi") : null;
}

/** The nodes for a stretch of a text, with each range's class. Ranges may overlap. */
function paint(text, ranges, from = 0, to = text.length) {
  const waiting = ranges.filter(([start, end]) => start < to && end > from && start < end).sort((a, b) => b[0] - a[0]);
  const cuts = [...new Set([from, to, ...waiting.flatMap(([start, end]) => [start, end])])]
    .filter((cut) => cut >= from && cut <= to).sort((a, b) => a - b);
  let open = [];
  return cuts.slice(0, -1).map((start, k) => {
    while (waiting.at(-1)?.[0] <= start) open.push(waiting.pop());
    open = open.filter(([, end]) => end > start);
    const styles = open.map(([, , style]) => style), piece = text.slice(start, cuts[k + 1]);
    const isMarked = styles.includes("cited") || styles.includes("hit");
    return styles.length ? element(isMarked ? "mark" : "span", styles.join(" "), piece) : piece;
  });
}

function rangesOf(log, text, { spans = [], pattern }) {
  const content = log.texts[text], owner = log.owners[text];
  log.styles[text] ??= [
    ...ansiRanges(log.colours[text] ?? [], content.length),
    ...owner?.isCommand ? shellRanges(content) : owner?.isProse ? markdownRanges(content) : lineNumberRanges(content),
  ];
  const cited = spans.filter(([own]) => own === text).map(([, start, end]) => [start, end, "cited"]);
  return [...log.styles[text], ...cited, ...matchRanges(content, pattern, "hit")];
}

/** A block that `draw(isWhole)` fills, with a button between its start and the whole. */
function foldable(className, label, isWhole, draw) {
  const body = element("div", "body", draw(isWhole));
  const toggle = label && button("more", () => {
    isWhole = !isWhole;
    body.replaceChildren(element("div", "", draw(isWhole)));
    toggle.textContent = isWhole ? "Show less" : label;
    if (!isWhole) toggle.scrollIntoView({ block: "nearest" });
  }, isWhole ? "Show less" : label);
  return element("div", className, body, toggle);
}

/** A text, folded to about so many lines unless `marks.opened` is its number. */
function textBlock(log, text, marks, lines) {
  const content = log.texts[text], owner = log.owners[text];
  if (!owner?.isProse && PATCH_START.test(content)) return lineBlock(log, patchLines(log, text), marks, lines, "patch");
  const whole = content.trimEnd(), all = whole.split("\n");
  const head = all.slice(0, lines).join("\n").slice(0, lines * LINE_WIDTH).trimEnd();
  // A button that hides a line or two takes more room than they do.
  const isLong = all.length > lines + 2 || whole.length > (lines + 2) * LINE_WIDTH;
  const label = isLong && `Show all ${all.length > lines ? counted(all.length, "line") : counted(whole.length, "character")}`;
  const look = owner?.isProse ? "prose" : owner?.isCommand ? "code shell" : "code";
  return foldable(look, label, !isLong || marks.opened === text, (isWhole) => [
    whole ? paint(content, rangesOf(log, text, marks), 0, isWhole ? whole.length : head.length) : element("span", "faint", "(empty)"),
    !isWhole && element("span", "faint", " …"),
  ]);
}

/** The lines of a diff or a patch. */
function lineBlock(log, lines, marks, most, look) {
  const texts = new Set(lines.flatMap((line) => [line.text, (line.twin ?? line).text]));
  const ranges = new Map([...texts].map((text) => [text, rangesOf(log, text, marks)]));
  const draw = (line) => {
    const { text, start, end } = line.twin && line.twin.text === marks.opened ? line.twin : line;
    return element("div", `row ${line.kind ?? ""}`, paint(log.texts[text], ranges.get(text), start, end));
  };
  const label = lines.length > most + 2 && `Show all ${counted(lines.length, "line")}`;
  // Folded, a diff starts just above its first change.
  const first = look === "diff" ? Math.max(0, lines.findIndex((line) => line.kind) - 3) : 0;
  return foldable(`code ${look}`, label, !label || texts.has(marks.opened), (isWhole) => isWhole
    ? lines.map(draw)
    : [first > 0 && element("div", "row faint", "…"), lines.slice(first, first + most).map(draw)]);
}

/** The first of some spans with its line round it, and at most `around` characters each side. */
function excerpt(log, spans, around, pattern) {
  const [text, start, fullEnd] = spans[0], content = log.texts[text];
  const end = Math.min(fullEnd, start + LONGEST_QUOTE), lineEnd = content.indexOf("\n", Math.max(start, end - 1));
  const lineStart = start && content.lastIndexOf("\n", start - 1) + 1, last = lineEnd < 0 ? content.length : lineEnd;
  // It starts after the line's indent, and if it is cut there then between two words.
  const earliest = Math.max(lineStart, start - around), isCut = earliest > lineStart;
  const from = earliest + content.slice(earliest, start).match(isCut ? /^(\S{0,15}\s+)?/ : /^\s*/)[0].length;
  const to = Math.min(last, end < fullEnd ? end : end + around);
  const ranges = pattern ? [[start, end, "hit"]] : rangesOf(log, text, { spans });
  return element("span", `excerpt ${log.owners[text]?.isProse ? "prose" : "code"}`,
    isCut && "…", paint(content, ranges, from, to), (to < last || end < fullEnd) && "…");
}
