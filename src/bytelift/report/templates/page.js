// Shows a function's listings on demand, and links all its views by line of source.
// Text from the program only ever enters the page as text nodes.
"use strict";

const TOKENS = [
  ["comment", /(?:#|\/\/) .*|keeping \[.*/],
  ["string", /<.*>/],
  ["name", /@[\w.]+|\.?LBB\w+|-> b\d+/],
  ["keyword", /(?<=^ +|= |^ +\d+ +)[A-Za-z_][\w.]*/],
  ["number", /(?<![\w%.])\$?-?\d[\w.+-]*/],
];
const TOKEN = new RegExp(TOKENS.map(([, pattern]) => `(${pattern.source})`).join("|"), "g");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function highlighted(text) {
  if (!text.startsWith(" ")) return [element("span", "label", text)];
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKEN)) {
    const [kind] = TOKENS[match.slice(1).findIndex((group) => group !== undefined)];
    parts.push(text.slice(end, match.index), element("span", kind, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

function listingOf(rows) {
  const code = element("div", "code");
  for (const [text, line, isChanged] of rows) {
    const number = element("span", "lineno", line.split(":")[1] ?? "");
    const row = element("div", isChanged ? "row changed" : "row", number, element("span", "text", ...highlighted(text)));
    if (line) row.dataset.line = line;
    code.append(row);
  }
  return code;
}

function reveal(scroller) {
  const first = scroller.querySelector(".chosen");
  if (!first || scroller.hidden) return;
  first.closest("details")?.setAttribute("open", "");
  const [inner, outer] = [first.getBoundingClientRect(), scroller.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) scroller.scrollTop += inner.top - outer.top - outer.height / 3;
  if (inner.left > outer.right || inner.right < outer.left) scroller.scrollLeft += inner.left - outer.left - 20;
}

class Explorer {
  constructor(article) {
    this.article = article;
    const find = (selector) => article.querySelector(selector);
    Object.assign(this, JSON.parse(find("script").textContent));
    [this.menu, this.passes, this.graphs, this.listing] = ["select", ".passes", ".graphs", ".listing"].map(find);
    this.source = find(".source .scroller");
    this.view = "flow";
    this.pass = null;
    this.line = null;
    this.menu.append(...this.units.map((unit) => new Option(unit.stages.length > 1 ? unit.title : `\u2003${unit.title}`)));
    const entries = this.units.map((unit) => unit.entries);
    this.menu.selectedIndex = entries.indexOf(Math.max(...entries));
    this.menu.addEventListener("change", () => this.show());
    article.addEventListener("click", (event) => this.click(event.target));
    this.source.addEventListener("keydown", (event) => this.step(event));
    this.show();
  }

  get unit() {
    return this.units[this.menu.selectedIndex];
  }

  click(target) {
    const [button, linked] = [target.closest("button"), target.closest("[data-line]")];
    if (button) {
      this.view = button.dataset.view ?? this.view;
      this.pass = button.dataset.pass ?? this.pass;
      this.show();
      this.passes.querySelector(`[data-pass="${button.dataset.pass}"]`)?.focus();
    } else if (linked) {
      this.choose(linked.dataset.line, linked.closest(".machine"));
      if (!linked.closest(".explorer")) this.article.querySelector(".explorer").scrollIntoView();
    }
  }

  step(event) {
    const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!direction) return;
    const rows = [...this.source.querySelectorAll("[open] .row")];
    const next = rows[rows.findIndex((row) => row.dataset.line === this.line) + direction];
    if (next) this.choose(next.dataset.line);
    event.preventDefault();
  }

  // Goes to another region if the one on show has no code for the line.
  choose(line, keepsUnit) {
    this.line = line;
    const holds = (unit) => unit.lines.includes(line) || unit.stages[0][1].some((row) => row[1] === line);
    if (!keepsUnit && this.unit && !holds(this.unit) && this.units.some(holds)) {
      this.menu.selectedIndex = this.units.findIndex(holds);
      this.show();
    } else {
      this.mark(keepsUnit);
    }
  }

  mark(staysPut) {
    for (const each of this.article.querySelectorAll("[data-line]")) {
      each.classList.toggle("chosen", each.dataset.line === this.line);
    }
    (staysPut ? [this.source] : [this.source, this.graphs, this.listing]).forEach(reveal);
  }

  show() {
    const { view, unit } = this;
    for (const tab of this.article.querySelectorAll("[role=tab]")) {
      tab.setAttribute("aria-selected", tab.dataset.view === view);
    }
    this.graphs.hidden = view !== "flow";
    this.listing.hidden = view === "flow";
    this.passes.hidden = view !== "ir" || !unit;
    this.menu.hidden = view === "bytecode" || !unit;
    for (const block of this.graphs.querySelectorAll(".block")) {
      block.classList.toggle("held", block.dataset.regions.split(" ").includes(String(unit?.region)));
    }
    const rows = view === "bytecode" ? this.bytecode : view === "ir" ? unit && this.stage() : unit?.assembly;
    if (view !== "flow") {
      this.listing.replaceChildren(rows ? listingOf(rows) : element("p", "faint", "No region is in use."));
    }
    this.mark();
  }

  // Lists the passes, each with the number of rows that it added or removed, and returns the chosen one's rows.
  stage() {
    const { stages } = this.unit;
    const chosen = stages.find(([name]) => name === this.pass) ?? stages.at(-1);
    let [before, shown] = [null, null];
    this.passes.replaceChildren();
    for (const stage of stages) {
      const [name, rows] = stage;
      const growth = rows && before ? rows.length - before.length : 0;
      const button = element("button", rows ? "" : "idle", name);
      if (growth) button.append(element("small", "", `${growth > 0 ? "+" : "\u2212"}${Math.abs(growth)}`));
      button.title = rows ? "Rows that this pass made or moved are marked in green" : "This pass changed nothing";
      button.dataset.pass = name;
      button.setAttribute("aria-pressed", stage === chosen);
      this.passes.append(button);
      before = rows ?? before.map(([text, line]) => [text, line, 0]);
      if (stage === chosen) shown = before;
    }
    return shown;
  }
}

for (const explorer of document.querySelectorAll(".explorer")) new Explorer(explorer.closest("article"));
