"use strict";
// Users' text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const CHINESE = JSON.parse(byId("chinese").textContent);
const CHAINS_IN_CHINESE = new Map([["forward", "正向"], ["backward", "反向"]]);
const OUTCOME_KINDS = ["articles", "charges", "term"];
const HUES = [215, 165, 285, 20, 330, 190, 100, 250, 0, 135]; // No yellow, which marks attention.
const FAINTEST = 0.15; // Of the strongest sentence's attention. Below it, everything would be tinted.
const links = [...document.querySelectorAll("nav a")];
let shown = null; // The case on screen.
let chosen = null; // The index of its chosen defendant.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function bilingual(english, chinese = "") {
  return [english, " ", Object.assign(element("span", "", chinese), { lang: "zh-CN" })];
}

function coloured(node, defendant) {
  node.style.setProperty("--hue", HUES.at(defendant % HUES.length));
  return node;
}

// The fact

function drawFact() {
  const characters = Array.from(shown.fact); // Spans count code points, as Python does.
  const attention = chosen === null ? [] : shown.defendants[chosen].attention;
  const strongest = attention.reduce((most, [, , weight]) => Math.max(most, weight), 0);
  const attended = attention.filter(([, , weight]) => weight > FAINTEST * strongest);
  const layers = [shown.mentions, shown.unread, attended].map((spans) => spanAtEachPosition(spans, characters.length));
  const pieces = document.createDocumentFragment();
  for (let start = 0, end = 1; start < characters.length; start = end++) {
    while (end < characters.length && layers.every((layer) => layer[end] === layer[start])) end++;
    const [mention, unread, sentence] = layers.map((layer) => layer[start]);
    const text = characters.slice(start, end).join("");
    const piece = element("span", unread ? "unread" : "", mention ? mentionOf(mention[2], text) : text);
    if (sentence) markAttended(piece, sentence[2], strongest);
    pieces.append(piece);
  }
  byId("fact").replaceChildren(pieces);
}

function spanAtEachPosition(spans, length) {
  const positions = new Array(length).fill(null);
  for (const span of spans) positions.fill(span, span[0], span[1]);
  return positions;
}

function mentionOf(defendant, text) {
  const mention = coloured(element("span", defendant === chosen ? "name chosen" : "name", text), defendant);
  mention.onclick = () => choose(defendant);
  return mention;
}

function markAttended(piece, weight, strongest) {
  piece.classList.add("attended");
  piece.classList.toggle("strongest", weight === strongest);
  piece.style.setProperty("--attention", weight / strongest);
  piece.title = `${(100 * weight).toFixed(1)}% of the attention`;
}

function attentionHint() {
  if (!shown.defendants.some((defendant) => defendant.attention.length)) return [];
  if (chosen === null) return bilingual("Choose a defendant to see where the decoder attended.", "点击被告人可查看注意力。");
  const { name, attention } = shown.defendants[chosen];
  if (!attention.length) return bilingual(`No attention was recorded for ${name}.`, "无注意力记录。");
  return bilingual(`Yellow is the decoder's attention for ${name}, not proof.`, "黄色为模型注意力，并非证据。");
}

// The judgments

function relationshipsCard() {
  const name = (text) => coloured(element("span", "name", text), shown.names.indexOf(text));
  const lines = shown.relationships.map(([helper, helped]) =>
    element("p", "relationship", name(helper), " ", ...bilingual("helped", "帮助"), " ", name(helped)));
  const heading = element("h2", "", ...bilingual("Who helped whom", CHINESE.relationships));
  return element("div", "card", heading, ...(lines.length ? lines : [element("p", "hint", ...bilingual("Nobody", "无"))]));
}

function defendantCard(defendant, index) {
  const heading = element("h3", "", element("button", "name", defendant.name), confidenceOf(defendant));
  const card = coloured(element("article", "card defendant", heading, ...chainOf(defendant)), index);
  card.onclick = () => choose(index);
  return card;
}

function confidenceOf({ confidence }) {
  if (confidence === null) return "";
  const label = shown.calibrated ? bilingual("confidence", "置信度") : bilingual("uncalibrated confidence", "未校准置信度");
  return element("span", "hint", ...label, " ", element("b", "", confidence));
}

function chainOf({ noJudgment, judgment, agreeing, disagreeing, chain }) {
  if (noJudgment) return [element("p", "warning", ...bilingual("No judgment", "未作预测"), ": ", noJudgment)];
  const kinds = Object.keys(judgment).filter((kind) => !(disagreeing.length && OUTCOME_KINDS.includes(kind)));
  const table = element("table", "", element("tbody", "", ...kinds.map((kind) => labelRow(kind, [judgment[kind]]))));
  if (disagreeing.length) return [table, sideBySide(disagreeing, chain)];
  return agreeing.length ? [table, element("p", "hint", ...bilingual(`${agreeing.join(" and ")} agree`, "推理链一致"))] : [table];
}

function sideBySide(chains, winner) {
  const headings = chains.map(([name]) =>
    element("th", name === winner ? "won" : "", ...bilingual(name, CHAINS_IN_CHINESE.get(name)), name === winner ? " ✓ chosen" : ""));
  const rows = OUTCOME_KINDS.filter((kind) => chains.some(([, judgment]) => kind in judgment))
    .map((kind) => labelRow(kind, chains.map(([, judgment]) => judgment[kind] ?? "-")));
  const head = element("thead", "", element("tr", "", element("th", ""), ...headings));
  const caption = element("caption", "hint", ...bilingual("The chains disagree", "推理链不一致"));
  return element("table", "chains", caption, head, element("tbody", "", ...rows));
}

function labelRow(kind, answers) {
  const heading = element("th", "", ...bilingual(kind, CHINESE[kind]));
  return element("tr", new Set(answers).size > 1 ? "differs" : "", heading, ...answers.map(answerCell));
}

function answerCell(text) {
  const parts = text.split(/( \([^()]*\))/); // The odd ones are English glosses.
  return element("td", "", ...parts.map((part, index) => (index % 2 ? element("small", "", part) : part)));
}

// Choosing

function choose(defendant) {
  chosen = defendant === chosen ? null : defendant;
  document.querySelectorAll(".defendant button").forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
  byId("attention").replaceChildren(...attentionHint());
  drawFact();
  const fact = byId("fact"), strongest = fact.querySelector(".strongest");
  if (strongest) fact.scrollTop = strongest.offsetTop - fact.clientHeight / 3;
}

function showCase() {
  const link = links[Number(location.hash.slice(1)) - 1] ?? links[0];
  if (!link) return;
  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  link.setAttribute("aria-current", "true");
  link.scrollIntoView({ block: "nearest" });
  shown = JSON.parse(link.nextElementSibling.textContent);
  byId("case-id").textContent = shown.id;
  byId("unread").replaceChildren(...(shown.read ? bilingual(`The model read ${shown.read} of it; the rest is grey.`, "灰色部分未被读取。") : []));
  byId("judgments").replaceChildren(...(shown.relationships ? [relationshipsCard()] : []), ...shown.defendants.map(defendantCard));
  choose(null);
  byId("fact").scrollTop = byId("judgments").scrollTop = 0;
}

function filterCases() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const onlyDisagreeing = byId("only-disagreeing").checked;
  for (const link of links) {
    const text = link.textContent.toLowerCase();
    link.hidden = !words.every((word) => text.includes(word)) || (onlyDisagreeing && !("disagree" in link.dataset));
  }
  byId("count").textContent = `${links.filter((link) => !link.hidden).length} of ${links.length} cases`;
}

byId("search").oninput = byId("only-disagreeing").onchange = filterCases;
window.onhashchange = showCase;
filterCases();
showCase();
