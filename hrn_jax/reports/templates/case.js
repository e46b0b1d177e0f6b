// The case on screen: choosing one of its defendants, and stepping between their mentions.

let shown = null;
let chosen = null; // The index of a defendant.
let currentMention = null;

function showCase(view) {
  shown = view;
  byId("case-id").textContent = shown.id;
  byId("unfamiliar").hidden = !shown.unfamiliar;
  byId("unread").replaceChildren(...unreadHint());
  byId("attention").hidden = byId("to-strongest").hidden = !shown.defendants.some(({ attention }) => attention.length);
  drawFact(shown);
  drawCards(shown);
  choose(null);
  factPane.scrollTop = byId("judgments").scrollTop = 0;
}

function unreadHint() {
  if (!shown.read) return [];
  if (!shown.unread.length) return bilingual(`The model read ${shown.read} of it.`, "部分内容未被读取。");
  return bilingual(`The model read ${shown.read} of it; the rest is grey.`, "灰色部分未被读取。");
}

function choose(defendant, mention = null) {
  chosen = defendant;
  const cards = document.querySelectorAll(".defendant");
  cards.forEach((card, index) => card.querySelector("button").setAttribute("aria-pressed", index === chosen));
  mentionsOf.forEach((mentions, index) => mentions.forEach((one) => one.classList.toggle("chosen", index === chosen)));
  paintAttention(shown.defendants[chosen]?.attention ?? []);
  byId("attention").replaceChildren(...attentionHint());
  byId("to-strongest").disabled = !factPane.querySelector(".strongest");
  byId("previous").disabled = byId("next").disabled = !mentionsOf[chosen]?.length;
  markMention(mention);
  cards[chosen]?.scrollIntoView({ block: "nearest" });
  cards[chosen]?.firstChild.scrollIntoView({ block: "nearest" }); // Of a card too tall to fit, show the top.
}

function attentionHint() {
  if (chosen === null) return bilingual("Choose a defendant to see the attention.", "点击被告人可查看注意力。");
  if (!shown.defendants[chosen].attention.length) return bilingual("No attention was recorded.", "无注意力记录。");
  return bilingual("Yellow is attention, not proof.", "黄色为注意力，并非证据。");
}

function markMention(mention) {
  currentMention?.classList.remove("current");
  currentMention = mention;
  mention?.classList.add("current");
  byId("place").replaceChildren(...placeAmongMentions());
}

function placeAmongMentions() {
  if (chosen === null) return bilingual("Nobody chosen", "未选择");
  const mentions = mentionsOf[chosen];
  const name = inChinese(coloured(element("span", "name", shown.names[chosen]), chosen, shown.names.length));
  if (currentMention) return [name, ` ${mentions.indexOf(currentMention) + 1} of ${mentions.length}`];
  return [name, ` ${mentions.length} mention${mentions.length === 1 ? "" : "s"}`];
}

function stepToMention(direction) {
  if (!mentionsOf[chosen]?.length) return;
  markMention(neighbour(mentionsOf[chosen], currentMention, direction));
  bringIntoSight(currentMention);
}

factPane.onclick = ({ target }) => {
  const mention = target.closest(".name");
  if (!mention) return;
  if (mention === currentMention) choose(null);
  else choose(Number(mention.dataset.defendant), mention);
};

byId("judgments").onclick = ({ target }) => {
  const card = target.closest(".defendant");
  if (!card) return;
  const defendant = Number(card.dataset.defendant);
  choose(defendant === chosen && target.closest("button") ? null : defendant);
};

byId("previous").onclick = () => stepToMention(-1);
byId("next").onclick = () => stepToMention(+1);
byId("to-strongest").onclick = () => bringIntoSight(factPane.querySelector(".strongest"));

byId("case").onkeydown = ({ key, ctrlKey, metaKey, altKey }) => {
  const direction = { n: +1, p: -1 }[key];
  if (direction && !(ctrlKey || metaKey || altKey)) stepToMention(direction);
};
