// The fact: its mentions, its unread parts, and the attention for one defendant or the evidence for one label.

const FAINTEST = 0.15; // Of the strongest sentence's attention. Below it, everything would be tinted.
const factPane = byId("fact");
let readPieces = []; // Each [start, node]. Nothing else is ever painted.
let mentionsOf = []; // Each defendant's nodes, in order.

// The text is cut once, wherever anything starts or ends. Painting then moves no character, so the reader's place holds.
function drawFact({ fact, mentions, unread, defendants }) {
  const characters = Array.from(fact); // Spans count code points, as Python does.
  const spans = [[0, characters.length], ...mentions, ...unread, ...defendants.flatMap(({ attention }) => attention), ...evidenceOf(defendants)];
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

function evidenceOf(defendants) {
  return defendants.flatMap(({ answers }) => answers).flatMap(({ choices }) => choices).flatMap(({ evidence }) => evidence ?? []);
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

// The case's defendants share out the hues from green round to orange; yellow is kept for attention and evidence. Near hues differ in depth.
function coloured(node, defendant, count) {
  node.style.setProperty("--hue", 135 + ((120 + (defendant * 290) / count) % 290));
  node.style.setProperty("--depth", count > 5 ? defendant % 3 : 0.5);
  return node;
}

function paintAttention(attention) {
  const strongest = attention.reduce((most, [, , weight]) => Math.max(most, weight), 0);
  const strong = attention.filter(([, , weight]) => weight > FAINTEST * strongest);
  paint("attended", strong.map(([start, end, weight]) => [start, end, weight / strongest, `${(100 * weight).toFixed(1)}% of the attention`]));
}

function paintEvidence(evidence) {
  paint("evidence", evidence.map(([start, end], rank) => [start, end, 1 / (rank + 1), `Passage ${rank + 1} of ${evidence.length}`]));
}

// Each span is [start, end, depth from 0 to 1, tooltip]. Whatever was painted before is cleared.
function paint(className, spans) {
  const spanAt = spanAtEachPosition(spans, spans.reduce((last, [, end]) => Math.max(last, end), 0));
  for (const [start, piece] of readPieces) {
    const [, , depth = 0, title = ""] = spanAt[start] ?? [];
    if (!depth && !piece.title) continue;
    piece.className = depth ? className : "";
    piece.classList.toggle("strongest", depth === 1);
    piece.style.setProperty("--paint", depth);
    piece.title = title;
  }
}

function pieceAt(position) {
  return readPieces.find(([start]) => start >= position)?.[1];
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
  if (node && !isInSight(node)) factPane.scrollTop = node.offsetTop - factPane.clientHeight / 3;
}
