// A trajectory's edges as arcs. Each is drawn once: the oracle's above the calls, the rest below.
const MOST_CALLS_DRAWN = 30, BAND = 23, LINE_LENGTH = 14;

function twoLines(name) {
  if (name.length <= LINE_LENGTH) return [name];
  const cut = name.lastIndexOf("_", LINE_LENGTH - 1) + 1 || LINE_LENGTH;
  const rest = name.slice(cut);
  return [name.slice(0, cut), rest.length > LINE_LENGTH ? `${rest.slice(0, LINE_LENGTH - 1)}…` : rest];
}

/** Draw all edges, or in a long trajectory the chosen call's. Returns those that were drawn. */
function drawArcs(trajectory, edges, chosen) {
  let calls = trajectory.calls.map((_, call) => call);
  if (calls.length > MOST_CALLS_DRAWN) {
    edges = edges.filter(({ j }) => j === chosen).sort((a, b) => b.logit - a.logit).slice(0, MOST_CALLS_DRAWN - 1);
    calls = [...edges.map(({ i }) => i), chosen].sort((a, b) => a - b);
  }
  const step = Math.min($("arcs").clientWidth / calls.length, 130), hasNames = step >= 84;
  const band = hasNames ? BAND : 10, x = (call) => step * (calls.indexOf(call) + 0.5);
  const rise = ({ i, j }) => 10 + 20 * Math.sqrt(calls.indexOf(j) - calls.indexOf(i));
  const reach = (below) => Math.max(0, ...edges.filter((e) => (e.kind === "spurious") === below).map(rise)) + band + 6;
  const middle = reach(false);
  const arcs = edges.map((edge) => {
    const { i, j, kind } = edge, below = kind === "spurious", y = middle + (below ? band : -band);
    const d = `M${x(i)},${y}A${(x(j) - x(i)) / 2},${rise(edge)} 0 0 ${below ? 0 : 1} ${x(j)},${y}`;
    return shape("g", { class: `arc ${kind}${j === chosen ? " chosen" : ""}`, "data-call": j },
      shape("title", {}, `Call ${i} to call ${j}: ${kind}`),
      shape("path", { d, class: "grip" }), shape("path", { d, class: "line" }));
  });
  const boxes = calls.map((call) => {
    const { tool } = trajectory.calls[call], lines = [`${call}`, ...hasNames ? twoLines(tool) : []];
    return shape("g", { class: call === chosen ? "chosen" : "", "data-call": call },
      shape("title", {}, tool),
      shape("rect", { x: x(call) - step / 2 + 1, y: middle - band, width: step - 2, height: 2 * band, rx: 4 }),
      ...lines.map((line, k) => shape("text", { x: x(call), y: middle + (hasNames ? -9 : 4) + 13 * k }, line)));
  });
  $("arcs").setAttribute("height", middle + reach(true));
  $("arcs").replaceChildren(...arcs, ...boxes);
  return edges;
}
