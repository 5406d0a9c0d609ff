"use strict";

const { storageKey, classes, classCells, rows } = JSON.parse(document.getElementById("data").textContent);
const cards = [...document.querySelectorAll("article")];
const DROP = "drop";
const KEY_DECISIONS = { a: "accept", k: "keep", d: "drop" };

// For each card: its new label, DROP, or null while it is undecided.
const decisions = loadDecisions() ?? cards.map(() => null);
const undoStack = [];
let currentIndex = 0;
let hasUnsavedDecisions = false;
let isUsingPointer = false;

function loadDecisions() {
  try {
    return JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return null; // A browser may deny storage to a local file.
  }
}

function storeDecisions() {
  try {
    localStorage.setItem(storageKey, JSON.stringify(decisions));
  } catch {
    // The warning on unload remains.
  }
}

function getButtonValues(index) {
  const { label, suggestion } = cards[index].dataset;
  return { accept: Number(suggestion), keep: Number(label), drop: DROP };
}

function getDecisionName(index) {
  if (decisions[index] === null) return null;
  const values = getButtonValues(index);
  return Object.keys(values).find((name) => values[name] === decisions[index]) ?? "change";
}

// Options are added on first use, since there may be a thousand classes on a thousand cards.
function fillOptions(select) {
  if (select.length === 1) classes.forEach((name, label) => select.add(new Option(name, label)));
}

function renderCard(index) {
  const card = cards[index];
  const name = getDecisionName(index);
  if (name) card.dataset.decision = name;
  else delete card.dataset.decision;
  for (const button of card.querySelectorAll("button")) button.ariaPressed = button.value === name;
  const select = card.querySelector("select");
  if (name === "change") fillOptions(select);
  // Resetting a focused list would restart the arrow keys at its first class.
  if (select !== document.activeElement) select.value = name === "change" ? decisions[index] : "";
}

function renderProgress() {
  const count = decisions.filter((decision) => decision !== null).length;
  document.getElementById("progress").value = `${count} of ${cards.length} decided`;
}

function setDecision(index, decision) {
  decisions[index] = decision;
  hasUnsavedDecisions = true;
  storeDecisions();
  renderCard(index);
  renderProgress();
}

function recordDecision(index, decision) {
  undoStack.push([index, decisions[index]]);
  setDecision(index, decision);
}

function undoDecision() {
  if (!undoStack.length) return;
  const [index, decision] = undoStack.pop();
  focusCard(index);
  setDecision(index, decision);
}

function focusCard(index) {
  currentIndex = Math.max(0, Math.min(index, cards.length - 1));
  cards[currentIndex].focus({ preventScroll: true });
  cards[currentIndex].scrollIntoView({ block: "nearest" });
}

function formatCsv() {
  const lines = decisions.flatMap((decision, index) => {
    if (decision === null) return [];
    const name = getDecisionName(index);
    const isRelabeled = name === "accept" || name === "change";
    return `${rows[index]},${isRelabeled ? `${classCells[decision]},relabel` : `,${name}`}`;
  });
  const text = ["split,index,path,label,new_label,action", ...lines, ""].join("\r\n");
  return /^\p{ASCII}*$/u.test(text) ? text : `\uFEFF${text}`; // Excel needs the mark
}

function saveCsv() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([formatCsv()], { type: "text/csv" }));
  link.download = "fixes.csv";
  link.click();
  hasUnsavedDecisions = false;
}

function handleKey(event) {
  isUsingPointer = false;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const columnCount = getComputedStyle(cards[0].parentNode).gridTemplateColumns.split(" ").length;
  const offsets = { arrowleft: -1, arrowright: 1, arrowup: -columnCount, arrowdown: columnCount };
  if (event.target instanceof HTMLSelectElement) {
    // Letters and arrows select a class.
    if (key !== "enter" && key !== "escape") return;
    focusCard(currentIndex + (key === "enter"));
  } else if (key in KEY_DECISIONS) {
    focusCard(currentIndex);
    recordDecision(currentIndex, getButtonValues(currentIndex)[KEY_DECISIONS[key]]);
    focusCard(currentIndex + 1);
  } else if (key in offsets) focusCard(currentIndex + offsets[key]);
  else if (key === "c") cards[currentIndex].querySelector("select").focus();
  else if (key === "u") undoDecision();
  else if (key === "s") saveCsv();
  else return;
  event.preventDefault();
}

cards.forEach((card, index) => {
  const select = card.querySelector("select");
  card.addEventListener("focusin", () => (currentIndex = index));
  for (const type of ["focus", "pointerdown"]) select.addEventListener(type, () => fillOptions(select));
  select.addEventListener("change", () => {
    recordDecision(index, select.value ? Number(select.value) : null);
    if (isUsingPointer) focusCard(index); // so that the next letter is a command
  });
  select.addEventListener("blur", () => renderCard(index));
  for (const button of card.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      focusCard(index);
      const decision = getButtonValues(index)[button.value];
      recordDecision(index, decision === decisions[index] ? null : decision);
    });
  }
  renderCard(index);
});
document.getElementById("save").addEventListener("click", saveCsv);
addEventListener("keydown", handleKey);
addEventListener("pointerdown", () => (isUsingPointer = true));
addEventListener("beforeunload", (event) => hasUnsavedDecisions && event.preventDefault());
renderProgress();
history.scrollRestoration = "manual"; // A reload continues at the first undecided card.
currentIndex = Math.max(0, decisions.indexOf(null));
cards[currentIndex].focus();
