// The list of cases: filtering it, sorting it, and opening the case that a link names.

const list = document.querySelector("nav"), filters = byId("filters");
const cases = [...list.querySelectorAll("a")].map((link, index) => ({
  link,
  number: index + 1,
  id: link.querySelector("b").textContent,
  text: folded([...link.querySelectorAll("b, span")].map((part) => part.textContent).concat(link.dataset.simplified).join(" ")),
  confidence: Number(link.dataset.confidence ?? -1), // Nothing is more doubtful than no answer.
  json: link.nextElementSibling,
}));
const ORDERS = {
  file: (a, b) => a.number - b.number,
  doubtful: (a, b) => a.confidence - b.confidence,
  sure: (a, b) => b.confidence - a.confidence,
};
let order = "file";
let sorted = cases;
let listed = cases; // Those that pass the filters, in order.
let opened = null;
let tabStop = null;

// Filtering and sorting

function updateList() {
  if (order !== byId("sort").value) {
    order = byId("sort").value;
    sorted = [...cases].sort(ORDERS[order]);
    list.replaceChildren(); // Far quicker than taking the links out one by one.
    for (const { link } of sorted) list.append(link);
  }
  const matches = matcher(byId("search").value);
  const below = byId("confidence-below").value === "" ? Infinity : byId("confidence-below").value / 100;
  const flags = ["disagreeing", "unfamiliar"].filter((flag) => byId(`only-${flag}`).checked);
  for (const { link, text, confidence } of cases) {
    link.hidden = !(matches(text) && confidence < below && flags.every((flag) => flag in link.dataset));
  }
  listed = sorted.filter(({ link }) => !link.hidden);
  byId("count").textContent = `${listed.length} of ${cases.length} cases`;
  moveTabStop();
}

// The whole list is one stop for Tab. The arrow keys move within it.
function moveTabStop() {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = (listed.includes(opened) ? opened : listed[0])?.link;
  if (tabStop) tabStop.tabIndex = 0;
}

function hideIdleFilters() {
  for (const control of filters.querySelectorAll("[data-needs]")) {
    control.hidden = !list.querySelector(`[data-${control.dataset.needs}]`);
  }
}

// Opening

function openCase(entry, notice = []) {
  opened?.link.removeAttribute("aria-current");
  opened = entry;
  byId("notice").replaceChildren(...notice);
  byId("reading").hidden = byId("judgments").hidden = !entry;
  if (entry) {
    entry.link.setAttribute("aria-current", "true");
    entry.link.scrollIntoView({ block: "nearest" });
    showCase(JSON.parse(entry.json.textContent));
  }
  moveTabStop();
  rememberForm(filters);
}

function caseWithId(id) {
  return cases.find((entry) => entry.id === id) ?? cases.find((entry) => folded(entry.id) === folded(id));
}

function followLink() {
  const { text, isId } = linkTarget();
  if (!text) return openCase(cases[0]);
  const numbered = !isId && /^\d+$/.test(text) ? cases[text - 1] : undefined;
  const named = caseWithId(text);
  const cameFromList = history.state !== null;
  if (numbered && named && numbered !== named && !cameFromList) {
    openCase(numbered, [`This is case number ${text} in the file. `, linkToId(text, `Open the case whose id is ${text}.`)]);
  } else if (numbered || named) {
    openCase(numbered ?? named);
  } else {
    const problem = `No case has the ${isId ? "id" : "id or number"} “${text}”. Choose one of the ${cases.length} in the list.`;
    openCase(null, bilingual(problem, "未找到该案件。"));
  }
  byId("case").scrollIntoView({ block: "nearest" });
}

function goToCase(entry) {
  if (entry !== opened) history.pushState(null, "", entry.link.hash);
  openCase(entry);
  byId("case").scrollIntoView({ block: "nearest" }); // On a phone it lies below the list.
}

function caseOf(link) {
  return cases[link.hash.slice(1) - 1];
}

list.onclick = (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goToCase(caseOf(link));
};

list.onkeydown = (event) => {
  const at = listed.findIndex(({ link }) => link === event.target);
  const entry = listed[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: listed.length - 1 }[event.key]];
  if (!entry) return;
  event.preventDefault();
  history.replaceState(null, "", entry.link.hash);
  openCase(entry);
  entry.link.focus();
};

byId("search").onkeydown = ({ key, isComposing }) => {
  if (key !== "Enter" || isComposing) return;
  const entry = caseWithId(byId("search").value) ?? listed[0];
  if (entry) goToCase(entry);
};

filters.oninput = () => {
  updateList();
  list.scrollTop = 0;
  rememberForm(filters);
};
filters.onsubmit = (event) => event.preventDefault();
byId("skip").onclick = () => factPane.focus();
window.onhashchange = followLink;

hideIdleFilters();
restoreForm(filters);
updateList();
followLink();
