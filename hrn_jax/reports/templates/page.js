"use strict";
// What both pages use. Users' text only ever enters a page as text nodes.

const byId = (id) => document.getElementById(id);
const CHINESE = JSON.parse(byId("chinese").textContent);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function inChinese(node) {
  return Object.assign(node, { lang: "zh-CN" });
}

function bilingual(english, chinese = "") {
  return [english, " ", inChinese(element("span", "", chinese))];
}

// So that ＡＢ１２ and ab12 are the same.
function folded(text) {
  return text.normalize("NFKC").toLowerCase().trim();
}

// A test of folded text, which must hold every word of the query.
function matcher(query) {
  const words = folded(query).split(/[\s、,;]+/);
  return (text) => words.every((word) => text.includes(word));
}

// What follows # in the address. `#id=7` can only mean an id.
function linkTarget() {
  const escaped = location.hash.slice(1).replace(/[+&]/g, encodeURIComponent);
  const target = new URLSearchParams(`target=${escaped}`).get("target"); // Unlike decodeURIComponent, it takes a bare %.
  return { text: target.replace(/^id=/, ""), isId: target.startsWith("id=") };
}

function linkToId(id, ...children) {
  return Object.assign(element("a", "", ...children), { href: `#id=${encodeURIComponent(id)}` });
}

// Browsers refill a form after Back without telling the page. So the form has autocomplete off, and the page refills it.
function rememberForm(form) {
  history.replaceState([...form.elements].map(({ value, checked }) => ({ value, checked })), "");
}

function restoreForm(form) {
  history.state?.forEach((state, index) => Object.assign(form.elements[index] ?? {}, state));
}
