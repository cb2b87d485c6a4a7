"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const sourceLines = all("[data-id]");
const buttonOf = (stage) => document.querySelector(`button[data-stage="${stage.dataset.stage}"]`);
let chosen = null;

// This avoids scrollIntoView, which would also scroll the notebook around the page.
function reveal(lines) {
  if (!lines.length) return;
  const pane = lines[0].parentElement;
  const isSeen = (line) =>
    line.offsetTop >= pane.scrollTop &&
    line.offsetTop + line.offsetHeight <= pane.scrollTop + pane.clientHeight;
  if (!lines.some(isSeen)) pane.scrollTop = lines[0].offsetTop - pane.clientHeight / 4;
}

function choose(id, callers = []) {
  for (const line of all(".own, .called")) line.classList.remove("own", "called");
  chosen = sourceLines.find((line) => line.dataset.id === id) ?? null;
  for (const line of sourceLines) {
    if (line === chosen) line.classList.add("own");
    else if (callers.includes(line.dataset.id)) line.classList.add("called");
  }
  reveal(chosen ? [chosen] : []);
  for (const stage of all("section[data-stage]")) {
    const lines = chosen ? all(`[data-from~="${id}"]`, stage) : [];
    for (const line of lines) {
      line.classList.add(line.dataset.from.split(" ")[0] === id ? "own" : "called");
    }
    buttonOf(stage).querySelector("output").textContent = chosen ? lines.length : "";
    reveal(lines);
  }
}

document.querySelector("main").addEventListener("click", (event) => {
  const line = event.target.closest("[data-id], [data-from]");
  if (!line || !getSelection().isCollapsed) return;
  const [id, ...callers] = (line.dataset.id ?? line.dataset.from).split(" ");
  choose(id, callers);
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") choose(null);
  if (!step || event.target.closest?.("#stages")) return;
  event.preventDefault();
  const next = sourceLines[chosen ? sourceLines.indexOf(chosen) + step : 0];
  if (next) choose(next.dataset.id);
});

for (const stage of all("section[data-stage]")) {
  buttonOf(stage).addEventListener("click", () => {
    stage.hidden = !stage.hidden;
    buttonOf(stage).setAttribute("aria-pressed", !stage.hidden);
    for (const section of all("section")) reveal(all(".own, .called", section));
  });
}
