// The review page. It shows one detection or a grid of them, and moves on only once a verdict is on the disk.

import { ask, clipOf } from "./api.js";
import { Card } from "./card.js";
import { showPrecision } from "./precision.js";

const $ = (selector) => document.querySelector(selector);
const [COLUMNS, GRID, AHEAD] = [4, 12, 3];
const PURPOSES = {
  measure: "A random sample of each range of scores. Only these verdicts estimate precision.",
  improve: "The least certain detections, which teach the most. Press F to learn from your verdicts.",
  presence: "The best detection of each site and day on which none is confirmed yet.",
  best: "The likeliest detections. Press F to learn from your verdicts.",
};
const EXAMPLES = { given: "yours", confirmed: "the best that you confirmed", unchecked: "the top score, unchecked" };
const CUTS = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];

let about, example;
let cards = [];
let current = 0;
// A tab keeps these through a reload. `steps` are those that it can undo.
const state = { label: null, queue: null, least: 0, isGrid: false, wanted: 0.9, steps: [] };
Object.assign(state, JSON.parse(sessionStorage.getItem(location.pathname)));
const remember = () => sessionStorage.setItem(location.pathname, JSON.stringify(state));

function say(text, isBad = false) {
  $("#message").textContent = text;
  $("#message").classList.toggle("bad", isBad);
}

// While one action is under way, others are dropped. So no key judges what has not been seen.
async function alone(action) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    say(error.message, true);
  } finally {
    remember();
    document.body.ariaBusy = "false";
  }
}

async function next() {
  const { label, queue, least, isGrid } = state;
  const count = isGrid ? GRID : 1;
  const { items, missing } = await ask("upcoming", { label, queue, least, count: count + (isGrid ? GRID : AHEAD) });
  await show(items.slice(0, count));
  if (missing) say(`Passed over ${missing} detections whose recordings were not found. Give --audio to hear them.`, true);
  (async () => {
    for (const item of items.slice(count)) await clipOf(item.row);
  })().catch(() => {});
}

async function show(items) {
  const made = items.map((item) => new Card(item, clipOf(item.row)));
  await Promise.all(made.map((card) => card.loaded));
  cards = made;
  cards.forEach((card, place) => (card.element.onclick = () => focus(place)));
  document.body.classList.toggle("grid", state.isGrid);
  $("#cards").replaceChildren(...cards.map((card) => card.element));
  $("#cards").hidden = !cards.length;
  $("#done").hidden = Boolean(cards.length);
  $("#done").textContent = `Nothing of ${state.label} is left in this queue.`;
  focus(0);
}

function focus(place) {
  current = Math.min(Math.max(place, 0), cards.length - 1);
  cards.forEach((card, own) => card.element.classList.toggle("current", own === current));
  cards[current]?.play().then((mayPlay) => mayPlay || $("#message").textContent || say("Press Space to hear it."));
}

async function judge(chosen, truth) {
  if (!chosen.length) return;
  const items = chosen.map(({ item, bounds }) => ({ row: item.row, truth, was: item.truth, bounds }));
  let saved;
  try {
    saved = await ask("judge", { items, queue: state.queue, least: state.least });
  } catch (error) {
    if (error.status !== 409) throw new Error(`Not saved. ${error.message}`);
    update((await ask("items", { rows: items.map((item) => item.row) })).items);
    throw new Error(`${error.message} Answer again to overrule that, or press → to go on.`);
  }
  state.steps.push(saved.step);
  remember();
  update(saved.items);
  const kept = saved.items[0].truth;
  say(`Saved${chosen.length > 1 ? ` ${chosen.length}` : ""}: ${kept === "background" ? "no" : kept}.`);
  const open = [...cards.keys()].filter((place) => !cards[place].item.truth);
  if (open.length) focus(open.find((place) => place > current) ?? open[0]);
  else await next();
  if (!about.labels.includes(kept) && !["background", "unsure"].includes(kept)) {
    about.labels.push(kept);
    showLabels();
  }
  refresh(kept === state.label && example?.clip?.kind !== "given");
}

function update(items) {
  for (const item of items) cards.find((card) => card.item.row === item.row)?.update(item);
}

async function undo() {
  if (!state.steps.length) return say("There is nothing to undo in this tab.");
  const { items } = await ask("undo", { step: state.steps.at(-1) }).catch((error) => {
    if (error.status === 409) state.steps.pop();
    throw error;
  });
  state.steps.pop();
  const place = cards.findIndex((card) => card.item.row === items[0].row);
  if (place >= 0) {
    update(items);
    focus(place);
  } else {
    Object.assign(state, { label: items[0].label, isGrid: state.isGrid || items.length > 1 });
    showSettings();
    await show(items);
  }
  say("Undone.");
  refresh(true);
}

async function refit() {
  if ($("#refit").disabled) return;
  $("#refit").disabled = true;
  say("Learning from your verdicts. You can go on meanwhile.");
  try {
    const { verdicts, reordered } = await ask("refit", { label: state.label });
    const learned = `Learned from ${verdicts} verdicts, and reordered ${reordered} detections.`;
    // What is on the screen stays, since the reviewer may be about to answer it.
    say(state.queue === "measure" ? `${learned} The sample in Measure stays as it was.` : learned);
  } catch (error) {
    say(error.message, true);
  } finally {
    $("#refit").disabled = false;
  }
}

let refreshes = 0;
// Brings the side panel up to date. Nothing waits for this.
async function refresh(withExample) {
  const { label, wanted } = state;
  const turn = ++refreshes;
  const measured = ask("measured", { label, precision: wanted }).then((found) => {
    if (turn === refreshes) showPrecision(found, label, wanted);
  });
  const shown = withExample && ask("example", { label }).then((clip) => {
    if (label !== state.label) return;
    example = clip && new Card({ label }, Promise.resolve(clip));
    if (example) example.element.onclick = () => example.play();
    $("#example").replaceChildren(example?.element ?? "");
    $("#example-kind").textContent = EXAMPLES[clip?.kind] ?? "none is left";
  });
  await Promise.all([measured, shown]).catch((error) => say(error.message, true));
}

function showSettings() {
  $("#label").value = state.label;
  $("#least").value = state.least;
  $("#wanted").value = state.wanted;
  $("#view").ariaPressed = state.isGrid;
  $("#purpose").textContent = PURPOSES[state.queue];
  for (const button of document.querySelectorAll("[data-queue]")) button.ariaPressed = button.dataset.queue === state.queue;
}

// The first nine labels have a key each.
function showLabels() {
  $("#labels").replaceChildren(...about.labels.map((label) => new Option(label, label)));
  const buttons = about.labels.slice(0, 9).map((label, place) => {
    const [button, key] = ["button", "kbd"].map((name) => document.createElement(name));
    button.dataset.key = key.textContent = place + 1;
    button.append(key, ` ${label}`);
    return button;
  });
  $("#others").replaceChildren(...(buttons.length > 1 ? buttons : []));
}

const change = (changes) =>
  alone(async () => {
    Object.assign(state, changes);
    document.activeElement.blur();
    say("");
    showSettings();
    await next();
    refresh(true);
  });
const after = (all, own, by = 1) => all.at((all.indexOf(own) + by) % all.length);
const answer = (truth) => alone(() => judge(cards.slice(current, current + 1), truth));
const answerRest = (truth) => state.isGrid && alone(() => judge(cards.filter((card) => !card.item.truth), truth));
const classes = () => about.classes.map((own) => own.label);

const KEYS = {
  y: () => answer(state.label),
  n: () => answer("background"),
  u: () => answer("unsure"),
  Y: () => answerRest(state.label),
  N: () => answerRest("background"),
  r: () => {
    $("#new-label").value = "";
    if (cards.length) $("#relabel").showModal();
  },
  z: () => alone(undo),
  " ": () => cards[current]?.play(),
  t: () => cards[current]?.play(true),
  e: () => example?.play(),
  f: refit,
  g: () => change({ isGrid: !state.isGrid }),
  q: () => change({ queue: after(Object.keys(PURPOSES), state.queue) }),
  c: () => change({ label: after(classes(), state.label) }),
  C: () => change({ label: after(classes(), state.label, -1) }),
  ArrowLeft: () => focus(current - 1),
  ArrowRight: () => (current + 1 < cards.length ? focus(current + 1) : cards.every((card) => card.item.truth) && change({})),
  ArrowUp: () => current >= COLUMNS && focus(current - COLUMNS),
  ArrowDown: () => focus(current + COLUMNS),
};
for (let place = 0; place < 9; place++) {
  KEYS[place + 1] = () => $("#others").children[place] && answer(about.labels[place]);
}

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  // Caps Lock must not turn one answer into a whole grid's, nor a held key into many.
  const lower = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = (event.shiftKey && KEYS[event.key.toUpperCase()]) || KEYS[lower];
  if (!action || !about) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action();
};
document.onclick = ({ target }) => {
  const { key, queue } = target.closest("button")?.dataset ?? {};
  target.closest("button")?.blur(); // Or Space would press it again.
  if (key) KEYS[key]();
  if (queue) change({ queue });
};
$("#label").onchange = ({ target }) => change({ label: target.value });
$("#least").onchange = ({ target }) => change({ least: Number(target.value) });
$("#wanted").onchange = ({ target }) => {
  if (target.valueAsNumber > 0 && target.valueAsNumber <= 1) state.wanted = target.valueAsNumber;
  remember();
  showSettings();
  target.blur();
  refresh(false);
};
$("#new-label").onkeydown = (event) => {
  if (event.key !== "Enter" || !event.target.value.trim()) return;
  $("#relabel").close();
  answer(event.target.value);
};
$("#relabel").onclose = () => $("#new-label").blur();

alone(async () => {
  about = await ask("about");
  document.title = `${about.name}: review`;
  $("#name").textContent = about.name;
  $("#file").textContent = `Verdicts are saved in ${about.file}`;
  $("#label").replaceChildren(...about.classes.map(({ label, rows }) => new Option(`${label} (${rows.toLocaleString()})`, label)));
  $("#least").replaceChildren(...CUTS.map((cut) => new Option(cut, cut)));
  state.label ??= classes()[0];
  state.queue ??= about.queue;
  showLabels();
  showSettings();
  say(about.notes.join(" "), about.notes.length > 0);
  await next();
  refresh(true);
});
