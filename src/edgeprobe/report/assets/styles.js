// How a text is coloured. Each function returns ranges: a start, an end and a class.
const SHELL_WORD = /(?<comment>(?<!\S)#.*)|(?<string>"(?:\\.|[^"\\])*"|'[^']*')|(?<operator>\d?>&\d|\|\|?|&&?|;|\$\(|\n)|(?<redirect><<?-?|>>?|\))|(?:\\[^]|[^\s|&;<>()"'\\])+/g;
const HERE_DOCUMENT = /(?<=<<-?\s{0,4}['"]?(\w{1,40})['"]?.{0,200})\n[^]*?(?:\n\t*\1(?!\w)|$)/;

/** Find the colours and bold type that terminal codes ask for. No code can hide text. */
function ansiRanges(codes, length) {
  let colour = "", isBold = false;
  return codes.flatMap(([start, code], place) => {
    const numbers = code.split(";").map(Number);
    while (numbers.length) {
      const number = numbers.shift();
      if (number === 0) [colour, isBold] = ["", false];
      else if (number === 1 || number === 22) isBold = number === 1;
      else if (number === 39) colour = "";
      else if (/^[39][0-7]$/.test(number)) colour = `ansi-${number % 10}`;
      else if (number === 38 || number === 48) {
        const chosen = nearestColour(numbers.splice(0, numbers.shift() === 5 ? 1 : 3));
        if (number === 38) colour = `ansi-${chosen}`;
      }
    }
    const style = `${colour} ${isBold ? "strong" : ""}`.trim();
    return style ? [[start, codes[place + 1]?.[0] ?? length, style]] : [];
  });
}

/** Which of the eight colours is nearest to one of 256, or to a red, green and blue. */
function nearestColour(numbers) {
  const [first] = numbers, cube = first - 16;
  if (numbers.length === 1 && (first < 16 || first > 231)) return first < 16 ? first % 8 : 7;
  const channels = numbers.length === 1 ? [Math.floor(cube / 36), Math.floor(cube / 6) % 6, cube % 6] : numbers;
  return channels.reduce((bits, channel, k) => bits | (channel > 0.6 * Math.max(...channels)) << k, 0);
}

/** Find a shell command's programs, flags, strings and operators. */
function shellRanges(command) {
  // What a here-document holds is no shell, so it is blanked out first.
  const text = command.includes("<<")
    ? command.replace(new RegExp(HERE_DOCUMENT, "g"), (body) => " ".repeat(body.length))
    : command;
  let isProgram = true;
  return [...text.matchAll(SHELL_WORD)].flatMap(({ 0: word, index, groups }) => {
    let style = Object.keys(groups).find((name) => groups[name]);
    if (!style && !/^(\w+=|\\\n)/.test(word)) style = isProgram ? "program" : word.startsWith("-") ? "flag" : "word";
    if (style) isProgram = style === "operator";
    return style && style !== "word" ? [[index, index + word.length, `sh-${style}`]] : [];
  });
}

function matchRanges(text, pattern, style) {
  return pattern ? [...text.matchAll(pattern)].map((match) => [match.index, match.index + match[0].length, style]) : [];
}

/** The line numbers that agents' file viewers put before each line. */
const lineNumberRanges = (text) => matchRanges(text, /^ *\d+(?:\t|→|: |\| )/gm, "faint");

function markdownRanges(text) {
  return [
    ...matchRanges(text, /```[^]*?```|`[^`\n]+`/g, "literal"),
    ...matchRanges(text, /\*\*[^*\n]+\*\*|^#{1,4} .+/gm, "strong"),
    ...matchRanges(text, /`+|\*\*/g, "faint"),
  ];
}
