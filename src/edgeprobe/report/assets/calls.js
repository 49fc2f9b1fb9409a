// A call: its name in a line, its arguments, and its output.
const ARGUMENT_LINES = 14, OUTPUT_LINES = 12, SHORT_VALUE = 140, FIRST_FIELDS = 8;

function callName(log, number) {
  const { tool, gist } = log.calls[number];
  return [element("span", "call-number", `${number}`), element("b", "tool", tool), element("span", "gist", gist)];
}

/** Each argument under its name, and an old text with its new one as a diff. */
function argumentsBlock(log, number, marks) {
  const { parts } = log.calls[number], texts = new Map(parts), paired = new Map();
  for (const [label, text] of parts) {
    const twin = label.replace(/(^|\.)old(?=[^.]*$)/, "$1new");
    if (twin !== label && texts.has(twin)) paired.set(text, [twin, texts.get(twin)]).set(texts.get(twin), null);
  }
  const fields = parts.filter(([, text]) => paired.get(text) !== null).map(([label, text]) => {
    const content = log.texts[text];
    if (paired.has(text)) {
      const [twin, newText] = paired.get(text);
      return field("wide", `${label} → ${twin}`, lineBlock(log, diffLines(log, text, newText), marks, ARGUMENT_LINES, "diff"));
    }
    const isShort = label && content.length <= SHORT_VALUE && !content.includes("\n") && !log.owners[text].isCommand;
    return isShort
      ? field("", label, element("code", "", content ? paint(content, rangesOf(log, text, marks)) : '""'))
      : field("wide", label, textBlock(log, text, marks, ARGUMENT_LINES));
  });
  if (!parts.length) return element("p", "aside", "It has no arguments.");
  const label = fields.length > FIRST_FIELDS + 2 && `Show all ${count(parts.length)} arguments`;
  const isWhole = !label || parts.some(([, text]) => text === marks.opened);
  return foldable("", label, isWhole, (all) => element("dl", "fields", all ? fields : fields.slice(0, FIRST_FIELDS)));
}

function field(className, label, content) {
  return element("div", className, element("dt", "", label), element("dd", "", content));
}

function outputBlock(log, number, marks) {
  const { output } = log.calls[number];
  return output === null ? element("p", "aside", "The log has no output for it.") : textBlock(log, output, marks, OUTPUT_LINES);
}
