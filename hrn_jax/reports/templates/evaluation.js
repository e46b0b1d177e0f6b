// The scores page: sorting labels, and finding mistakes.

const MISTAKES_AT_A_TIME = 20;
const cases = [...document.querySelectorAll("script.case")].map((json) => JSON.parse(json.textContent));
const mistakes = cases
  .flatMap(({ id, fact, mistakes }) => mistakes.map((mistake) => ({ id, fact, ...mistake, text: folded(mistake.words) })))
  .sort((a, b) => (b.confidence?.value ?? -1) - (a.confidence?.value ?? -1));
let found = [];

// Labels

function sortLabels(heading) {
  const table = heading.closest("table"), body = table.tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const cell = (row) => row.cells[heading.cellIndex].textContent;
  const compare = heading.cellIndex ? (a, b) => a - b : new Intl.Collator("zh", { numeric: true }).compare;
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  body.append(...[...body.rows].sort((a, b) => sign * compare(cell(a), cell(b))));
}

for (const button of document.querySelectorAll("#per-label th button")) {
  button.onclick = () => sortLabels(button.parentElement);
}

// Mistakes

// A whole id finds that case alone, or case-1 would be lost among case-10 to case-199.
function findMistakes() {
  const query = byId("search").value;
  const isId = (id) => folded(id) === folded(query), matches = matcher(query);
  const namesACase = cases.some(({ id }) => isId(id));
  found = mistakes.filter(({ id, text }) => (namesACase ? isId(id) : matches(text)));
  byId("count").textContent = `${found.length} of ${mistakes.length} mistakes`;
  if (!found.length) byId("count").append(namesACase ? ": that case has none." : `: nothing matches “${query}”.`);
  byId("found").replaceChildren();
  showMoreMistakes();
  byId("found").firstChild?.toggleAttribute("open");
  rememberForm(byId("filters"));
}

function showMoreMistakes() {
  const drawn = byId("found").children.length;
  byId("found").append(...found.slice(drawn, drawn + MISTAKES_AT_A_TIME).map(mistakeDetails));
  byId("more").hidden = found.length <= drawn + MISTAKES_AT_A_TIME;
}

function mistakeDetails({ id, fact, name, confidence, noJudgment, rows }) {
  const wrong = rows.filter(({ right }) => !right).map(({ kind }) => kind);
  const summary = element("summary", "", confidence ? element("b", "", confidence.text) : "", " ");
  summary.append(inChinese(element("span", "", name)), " · id ", linkToId(id, id), " ");
  summary.append(element("span", "hint", noJudgment ?? `wrong: ${wrong.join(", ")}`));
  const headings = [[], bilingual("court", "判决"), bilingual("predicted", "预测")].map((words) => element("th", "", ...words));
  const table = element("table", "", element("tr", "", ...headings), ...rows.map(mistakeRow));
  const text = Object.assign(inChinese(element("div", "fact scrolling", fact)), { tabIndex: 0 });
  return element("details", "", summary, table, text);
}

function mistakeRow({ kind, gold, predicted, right }) {
  const heading = element("th", "", ...bilingual(kind, CHINESE[kind]));
  return element("tr", right ? "right" : "wrong", heading, element("td", "", gold), element("td", "", predicted));
}

function followLink() {
  const { text, isId } = linkTarget();
  const namesASection = !isId && byId(text)?.matches("section, #per-label");
  if (!text || namesASection) return;
  byId("search").value = text;
  findMistakes();
  byId("mistakes").scrollIntoView();
}

if (byId("mistakes")) {
  byId("filters").oninput = findMistakes;
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("more").onclick = showMoreMistakes;
  window.onhashchange = followLink;
  const isFirstVisit = history.state === null;
  restoreForm(byId("filters"));
  findMistakes();
  if (isFirstVisit) followLink();
}
