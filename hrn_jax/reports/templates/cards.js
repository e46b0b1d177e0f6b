// The cards beside the fact: who helped whom, and each defendant's judgment.

const CHAINS_IN_CHINESE = new Map([["forward", "正向"], ["backward", "反向"]]);

function drawCards(shown) {
  const defendants = shown.defendants.map((_, index) => defendantCard(shown, index));
  byId("judgments").replaceChildren(...(shown.relationships ? [relationshipsCard(shown)] : []), ...defendants);
}

function relationshipsCard({ relationships, names }) {
  const name = (text) => inChinese(coloured(element("span", "name", text), names.indexOf(text), names.length));
  const lines = relationships.map(([helper, helped]) =>
    element("p", "relationship", name(helper), " ", ...bilingual("helped", "帮助"), " ", name(helped)));
  const heading = element("h2", "", ...bilingual("Who helped whom", CHINESE.relationships));
  return element("div", "card", heading, ...(lines.length ? lines : [element("p", "hint", ...bilingual("Nobody", "无"))]));
}

function defendantCard({ defendants, calibrated }, index) {
  const defendant = defendants[index];
  const heading = element("h3", "", inChinese(element("button", "name", defendant.name)));
  if (defendant.confidence !== null) heading.append(confidenceOf(defendant, calibrated));
  const card = element("article", "card defendant", heading, ...judgmentOf(defendant));
  card.dataset.defendant = index;
  return coloured(card, index, defendants.length);
}

function confidenceOf({ confidence }, calibrated) {
  const label = calibrated ? bilingual("confidence", "置信度") : bilingual("uncalibrated confidence", "未校准置信度");
  return element("span", "hint", ...label, " ", element("b", "", confidence));
}

function judgmentOf({ noJudgment, answers, termRange, agreeing, disagreeing, chain }) {
  if (noJudgment) return [element("p", "warning", ...bilingual("No judgment", "未作预测"), ": ", noJudgment)];
  const rows = [...answers.flatMap(answerRows), ...(termRange ? [rangeRow(termRange)] : [])];
  const table = element("table", "answers", element("tbody", "", ...rows));
  if (disagreeing.length) return [table, sideBySide(disagreeing, chain)];
  return agreeing.length ? [table, element("p", "hint", ...bilingual(`${agreeing.join(" and ")} agree`, "推理链一致"))] : [table];
}

function answerRows({ kind, text, confidence, alternatives }) {
  const others = alternatives.map(([other, probability]) =>
    element("tr", "alternative", element("th", "", ...bilingual("or", "或")), answerCell(other), chanceCell(probability)));
  return [element("tr", "", kindCell(kind), answerCell(text), chanceCell(confidence)), ...others];
}

function rangeRow({ text, coverage }) {
  const chance = chanceCell(coverage, "How often such a range is meant to hold the court's term");
  return element("tr", "range", element("th", "", ...bilingual("term range", "刑期区间")), answerCell(text), chance);
}

function sideBySide(chains, winner) {
  const headings = chains.map(([name]) =>
    element("th", name === winner ? "won" : "", ...bilingual(name, CHAINS_IN_CHINESE.get(name)), name === winner ? " ✓ chosen" : ""));
  const rows = ["articles", "charges", "term"]
    .map((kind) => [kind, chains.map(([, judgment]) => judgment[kind] ?? "-")])
    .filter(([, answers]) => new Set(answers).size > 1)
    .map(([kind, answers]) => element("tr", "differs", kindCell(kind), ...answers.map(answerCell)));
  const head = element("thead", "", element("tr", "", element("th", ""), ...headings));
  const caption = element("caption", "hint", ...bilingual("The chains disagree", "推理链不一致"));
  return element("table", "chains", caption, head, element("tbody", "", ...rows));
}

function kindCell(kind) {
  return element("th", "", ...bilingual(kind, CHINESE[kind]));
}

function answerCell(text) {
  const parts = text.split(/( \([^()]*\))/); // The odd ones are English glosses.
  return element("td", "", ...parts.map((part, index) => (index % 2 ? element("small", "", part) : part)));
}

function chanceCell(share, title = "The chance that this answer is right") {
  return share ? Object.assign(element("td", "chance", share), { title }) : element("td", "");
}
