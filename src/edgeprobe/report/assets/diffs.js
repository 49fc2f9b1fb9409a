// Edits as lines that stay, go or come. A line is its text's number, its ends and its kind.
const PATCH_START = /^(?:diff --git |@@ -\d|\*\*\* (?:Begin Patch|\w+ File:))/m;
const PATCH_HEADING = /^(?:diff --git |index \w+\.\.|--- |\+\+\+ |@@|\*\*\* |(?:new|deleted) file mode|\\ No newline)/;
// Past so many pairs of lines, a changed stretch is shown as wholly removed and wholly added.
const MOST_COMPARED = 1_000_000;

function linesOf(log, text) {
  let start = 0;
  return log.texts[text].split("\n").map((content) => {
    const line = { text, start, end: start + content.length, content };
    start = line.end + 1;
    return line;
  });
}

/** The lines of a text that holds a patch, as `git diff` and `apply_patch` write them. */
function patchLines(log, text) {
  let isInPatch = false;
  return linesOf(log, text).map((line) => {
    const isHeading = PATCH_HEADING.test(line.content);
    isInPatch = PATCH_START.test(line.content) || (isInPatch && (isHeading || /^([ +-]|$)/.test(line.content)));
    const kind = isHeading ? "heading" : { "+": "added", "-": "removed" }[line.content[0]];
    return { ...line, kind: isInPatch ? kind : undefined };
  });
}

/** Compare two texts by their longest common sequence of lines. A kept line has its `twin`. */
function diffLines(log, oldText, newText) {
  const [olds, news] = [oldText, newText].map((text) => log.texts[text] ? linesOf(log, text) : []);
  const isSmall = olds.length * news.length <= MOST_COMPARED;
  const common = isSmall && Array.from({ length: olds.length + 1 }, () => new Uint16Array(news.length + 1));
  for (let i = olds.length - 1; isSmall && i >= 0; i--) {
    for (let j = news.length - 1; j >= 0; j--) {
      const isSame = olds[i].content === news[j].content;
      common[i][j] = isSame ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < olds.length || j < news.length;) {
    if (olds[i]?.content === news[j]?.content) lines.push({ ...olds[i++], twin: news[j++] });
    else if (!news[j] || (olds[i] && (!isSmall || common[i + 1][j] >= common[i][j + 1]))) lines.push({ ...olds[i++], kind: "removed" });
    else lines.push({ ...news[j++], kind: "added" });
  }
  return lines;
}
