// The fact: its mentions, its unread parts, and the attention for one defendant.

const FAINTEST = 0.15; // Of the strongest sentence's attention. Below it, everything would be tinted.
const factPane = byId("fact");
let readPieces = []; // Each [start, node]. Attention can be painted on nothing else.
let mentionsOf = []; // Each defendant's nodes, in order.

// The text is cut once, wherever anything starts or ends. Painting then moves no character, so the reader's place holds.
function drawFact({ fact, mentions, unread, defendants }) {
  const characters = Array.from(fact); // Spans count code points, as Python does.
  const spans = [[0, characters.length], ...mentions, ...unread, ...defendants.flatMap(({ attention }) => attention)];
  const cuts = [...new Set(spans.flatMap(([start, end]) => [start, end]))].sort((a, b) => a - b);
  const mentionAt = spanAtEachPosition(mentions, characters.length);
  const unreadAt = spanAtEachPosition(unread, characters.length);
  const text = document.createDocumentFragment();
  readPieces = [];
  mentionsOf = defendants.map(() => []);
  cuts.slice(0, -1).forEach((start, index) => {
    const piece = element("span", unreadAt[start] ? "unread" : "", characters.slice(start, cuts[index + 1]).join(""));
    const mention = mentionAt[start];
    if (!unreadAt[start]) readPieces.push([start, piece]);
    if (mention?.[0] === start) text.append(newMention(mention[2], defendants.length));
    (mention ? text.lastChild : text).append(piece);
  });
  factPane.replaceChildren(text);
}

function spanAtEachPosition(spans, length) {
  const positions = new Array(length).fill(null);
  for (const span of spans) positions.fill(span, span[0], span[1]);
  return positions;
}

function newMention(defendant, count) {
  const mention = coloured(element("span", "name"), defendant, count);
  mention.dataset.defendant = defendant;
  mentionsOf[defendant].push(mention);
  return mention;
}

// The case's defendants share out the hues from green round to orange; yellow marks attention. Near hues differ in depth.
function coloured(node, defendant, count) {
  node.style.setProperty("--hue", 135 + ((120 + (defendant * 290) / count) % 290));
  node.style.setProperty("--depth", count > 5 ? defendant % 3 : 0.5);
  return node;
}

function paintAttention(attention) {
  const strongest = attention.reduce((most, [, , weight]) => Math.max(most, weight), 0);
  const length = attention.reduce((last, [, end]) => Math.max(last, end), 0);
  const sentenceAt = spanAtEachPosition(attention.filter(([, , weight]) => weight > FAINTEST * strongest), length);
  for (const [start, piece] of readPieces) {
    const weight = sentenceAt[start]?.[2];
    if (!weight && !piece.title) continue;
    piece.classList.toggle("attended", Boolean(weight));
    piece.classList.toggle("strongest", weight === strongest);
    piece.style.setProperty("--attention", weight ? weight / strongest : 0);
    piece.title = weight ? `${(100 * weight).toFixed(1)}% of the attention` : "";
  }
}

// The mention after (+1) or before (-1) the current one. If that is out of sight, the step starts from what is in sight.
function neighbour(mentions, current, direction) {
  if (current && isInSight(current)) return mentions.at((mentions.indexOf(current) + direction) % mentions.length);
  const { top, bottom } = factPane.getBoundingClientRect();
  if (direction > 0) return mentions.find((mention) => mention.getBoundingClientRect().top >= top) ?? mentions[0];
  return mentions.findLast((mention) => mention.getBoundingClientRect().bottom <= bottom) ?? mentions.at(-1);
}

function isInSight(node) {
  const pane = factPane.getBoundingClientRect(), { top, bottom } = node.getBoundingClientRect();
  return top >= pane.top && bottom <= pane.bottom;
}

function bringIntoSight(node) {
  if (!isInSight(node)) factPane.scrollTop = node.offsetTop - factPane.clientHeight / 3;
}
