// Making elements. Text from logs only ever becomes text nodes, so its markup stays text.

/** An element. Lists among the children are unpacked, and false or missing ones left out. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat(3)) if (child) node.append(child);
  return node;
}

function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", onClick);
  return node;
}

/** A closed section, whose content is made only when it is opened. */
function disclosure(className, summary, makeContent) {
  const node = element("details", className, element("summary", "", summary));
  node.addEventListener("toggle", () => node.append(element("div", "", makeContent())), { once: true });
  return node;
}

/** A list's first items, and a button that adds more of them. */
function growingList(tag, className, items, most, draw) {
  const list = element(tag, className);
  function grow(from, to) {
    list.append(...items.slice(from, to).map((item) => element("li", "", draw(item))));
    if (to >= items.length) return;
    const more = element("li", "rest", button("more", () => {
      grow(to, to + 200);
      const next = more.nextSibling;
      more.remove();
      next.querySelector("a, button")?.focus({ preventScroll: true });
    }, `${count(items.length - to)} more`));
    list.append(more);
  }
  grow(0, most);
  return list;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Scroll a pane, and not the page, so that a node in it is in sight. */
function scrollWithin(pane, node) {
  if (!node) return;
  const top = node.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  if (top < 0 || top > pane.clientHeight - 60) pane.scrollTop += top - pane.clientHeight / 3;
}

const NUMBERS = new Intl.NumberFormat("en");
const count = (number) => NUMBERS.format(number);
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
