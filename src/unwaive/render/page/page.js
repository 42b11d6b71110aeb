"use strict";
// Users' text reaches the page only through `make`, as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 200;
const DAY = 86400;
const VERDICTS = ["fixed", "narrow", "unproven", "flaky", "failing", "missing", "not-run", "pinned"];
const STATES = { open: "open", fixed: "closed as fixed", closed: "closed without a fix", duplicate: "a duplicate" };
const byId = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const date = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 10);
const shortName = (waiver) => waiver.test.split("[")[0].split("::").pop();
const bugName = (key) => key.split("/").slice(-2).join("/");

function make(tag, attributes, ...children) {
  const isDrawn = ["svg", "path", "line", "text", "title"].includes(tag);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

function tally(names) {
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

const QUESTIONS = [
  {
    title: "Can go today", tone: "green", none: "Nothing is proven. Run unwaive sweep.",
    takes: (waiver) => waiver.canGo,
    details: (found) => found.map((waiver) => [shortName(waiver), waiver.verdict === "fixed" ? "remove" : "narrow"]),
  },
  {
    title: "Waiting for hardware", tone: "blue", none: "No waiver waits for a run.",
    takes: (waiver) => waiver.waits.length,
    details: (found) => tally(found.flatMap((waiver) => waiver.waits)).map(([name, n]) => [name, number(n)]),
  },
  {
    title: "Held by closed bugs", tone: "red", none: "No tracker or commit says that a bug is over.",
    takes: (waiver) => waiver.hint,
    details: (found) => tally(found.map((waiver) => waiver.bug)).map(([key, n]) => [bugName(key), number(n)]),
  },
  {
    title: "Oldest", tone: "amber", none: "Ages need the list's history in git.", sort: "age",
    takes: (waiver) => waiver.age !== null,
    order: (a, b) => b.age - a.age,
    figure: (found) => (found.length ? count(found[0].age, "day") : "unknown"),
    details: (found) => found.map((waiver) => [shortName(waiver), `${number(waiver.age)} d`]),
  },
  {
    title: "Keep coming back", tone: "violet", none: "No test is known to have been waived before.",
    takes: (waiver) => waiver.before,
    order: (a, b) => b.before - a.before,
    details: (found) => found.map((waiver) => [shortName(waiver), `${waiver.before + 1} times`]),
  },
];
const SORT_KEYS = {
  test: (waiver) => waiver.test,
  scope: (waiver) => waiver.scope ?? "",
  age: (waiver) => waiver.age ?? -1,
  verdict: (waiver) => VERDICTS.indexOf(waiver.verdict),
};
const view = { question: null, words: [], sort: "verdict", direction: 1, shown: PAGE };

function drawQuestions() {
  for (const question of QUESTIONS) {
    const found = data.waivers.filter(question.takes).sort(question.order ?? (() => 0));
    const lines = found.length ? question.details(found).slice(0, 3) : [[question.none]];
    question.card = make(
      "button", { class: `card ${question.tone}${found.length ? "" : " empty"}` },
      make("b", {}, question.title),
      make("strong", {}, question.figure?.(found) ?? number(found.length)),
      lines.map((cells) => make("small", {}, cells.map((cell) => make("span", {}, cell)))),
    );
    question.card.addEventListener("click", () => {
      const order = question.sort && view.question !== question ? { sort: question.sort, direction: -1 } : {};
      change({ question: view.question === question ? null : question, ...order });
    });
    byId("questions").append(question.card);
  }
}

function drawTimeline() {
  const holder = byId("timeline");
  const points = data.timeline;
  if (!points.length) return holder.replaceChildren(make("p", {}, "This needs a list with a history in git."));
  if (data.now - points[0][0] < DAY) return holder.replaceChildren(make("p", {}, "The list's history starts today."));
  const [width, height] = [holder.clientWidth, Math.max(170, byId("losses").clientHeight)];
  const [start, end] = [points[0][0], data.now];
  const most = points.reduce((top, [, n]) => Math.max(top, n), 4);
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n * 4 >= most);
  const top = Math.ceil(most / step) * step;
  const x = (time) => 44 + ((time - start) / (end - start)) * (width - 46);
  const y = (n) => height - 22 - (n / top) * (height - 30);
  const curve = `M${x(points[0][0])} ${y(points[0][1])}${points.map(([t, n]) => `H${x(t)}V${y(n)}`).join("")}H${x(end)}`;
  const label = `From ${count(points[0][1], "waiver")} on ${date(points[0][0])} to ${number(points.at(-1)[1])} today`;
  const levels = Array.from({ length: top / step + 1 }, (_, index) => index * step);
  holder.replaceChildren(make(
    "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    make("title", {}, label),
    levels.map((n) => make("line", { x1: 44, x2: width, y1: y(n), y2: y(n) })),
    levels.map((n) => make("text", { x: 38, y: y(n) + 4, "text-anchor": "end" }, number(n))),
    make("path", { class: "area", d: `${curve}V${y(0)}H${x(points[0][0])}Z` }),
    make("path", { class: "curve", d: curve }),
    ["start", "middle", "end"].map((anchor, index) => {
      const time = start + (index * (end - start)) / 2;
      return make("text", { x: x(time), y: height - 4, "text-anchor": anchor }, date(time));
    }),
  ));
}

function drawLosses() {
  const size = ([, waived, listed]) => waived / (listed ?? 1);
  const most = Math.max(...data.losses.map(size)) || 1;
  const isShare = data.losses.some(([, , listed]) => listed);
  byId("loss-unit").textContent = isShare ? "listed tests that are waived, in whole or part" : "waivers that apply there";
  for (const loss of data.losses) {
    const [platform, waived, listed, proven] = loss;
    const bar = make("div", { class: "bar" }, proven && make("div", { class: "bar regained" }));
    if (proven) bar.firstChild.style.width = `${(100 * proven) / waived}%`;
    bar.style.width = `${(100 * size(loss)) / most}%`;
    const amount = listed ? `${number(waived)} of ${number(listed)} · ${Math.round((100 * waived) / listed)}%` : number(waived);
    byId("losses").append(make("span", {}, platform), make("div", {}, bar), make("span", { class: "amount" }, amount, proven && `, ${number(proven)} can go`));
  }
}

function bugRow(key, waivers) {
  const bug = key ? data.bugs[key] : null;
  const isLink = bug && /^https?:\/\//i.test(bug.link);
  const hint = waivers.find((waiver) => waiver.hint)?.hint;
  const state = STATES[bug?.state] ?? (hint && "a commit says that it is fixed");
  return make("tr", {}, make(
    "th", { colspan: 5, scope: "rowgroup" },
    isLink ? make("a", { href: bug.link, rel: "noreferrer" }, key) : key || "No bug",
    bug?.title && make("span", {}, bug.title),
    state && make("span", { class: hint ? "closed" : "" }, state),
    make("span", {}, count(waivers.length, "waiver")),
  ));
}

function strips(waiver) {
  const results = Object.entries(waiver.results);
  const untried = results.filter(([, letters]) => !letters).map(([platform]) => platform);
  const drawn = results.filter(([, letters]) => letters).map(([platform, letters]) => {
    const label = `${platform}: ${letters.split("p").length - 1} of the last ${letters.length} passed`;
    const marks = [...letters].map((letter) => make("i", { class: letter }));
    return make("div", { class: "strip", role: "img", "aria-label": label, title: label }, make("span", {}, platform), marks);
  });
  const more = untried.length > 3 ? ` and ${untried.length - 3} more` : "";
  return [...drawn, untried.length && make("p", {}, `none on ${untried.slice(0, 3).join(", ")}${more}`)];
}

function waiverRow(waiver) {
  const facts = [`${waiver.place}: ${waiver.reason || "no reason given"}`, ...waiver.evidence, waiver.hint].filter(Boolean);
  const probation = waiver.probation && make("div", { class: "again" }, "on probation");
  const again = waiver.before && make("div", { class: "again" }, `waived ${waiver.before + 1} times`);
  return make(
    "tr", {},
    make("td", {}, make("details", {}, make("summary", {}, waiver.test), facts.map((fact) => make("p", {}, fact)))),
    make("td", {}, waiver.scope ?? "all"),
    make("td", { class: "number" }, waiver.age === null ? "unknown" : `${number(waiver.age)} d`, again),
    make("td", {}, make("span", { class: `badge ${waiver.verdict}` }, waiver.verdict), probation),
    make("td", {}, strips(waiver)),
  );
}

function drawTable() {
  const key = SORT_KEYS[view.sort];
  const found = data.waivers
    .filter((waiver) => (view.question?.takes(waiver) ?? true) && view.words.every((word) => waiver.text.includes(word)))
    .sort((a, b) => view.direction * ((key(a) > key(b)) - (key(a) < key(b))));
  // A bug stands where its first waiver does.
  const groups = new Map();
  for (const waiver of found) (groups.get(waiver.bug) ?? groups.set(waiver.bug, []).get(waiver.bug)).push(waiver);
  const table = document.querySelector("table");
  const bodies = [];
  let room = view.shown;
  for (const [bug, waivers] of groups) {
    if (room <= 0) break;
    bodies.push(make("tbody", {}, bugRow(bug, waivers), waivers.slice(0, room).map(waiverRow)));
    room -= waivers.length;
  }
  table.replaceChildren(table.tHead, ...bodies);
  const share = found.length === data.waivers.length ? "" : `${number(found.length)} of `;
  byId("found").textContent = `${share}${count(data.waivers.length, "waiver")}${view.question ? `: ${view.question.title.toLowerCase()}` : ""}`;
  byId("more").hidden = found.length <= view.shown;
  byId("more").textContent = `Show more (${number(found.length - view.shown)} left)`;
}

function change(changes) {
  const focused = document.activeElement;
  Object.assign(view, { shown: PAGE }, changes);
  drawTable();
  for (const question of QUESTIONS) question.card.setAttribute("aria-pressed", question === view.question);
  for (const button of document.querySelectorAll("[data-sort]")) {
    const order = button.dataset.sort !== view.sort ? "none" : view.direction > 0 ? "ascending" : "descending";
    button.parentNode.setAttribute("aria-sort", order);
  }
  focused.focus({ preventScroll: true });
}

for (const waiver of data.waivers) {
  const words = [waiver.test, waiver.scope, waiver.reason, waiver.verdict, waiver.probation ? "on probation" : "", data.bugs[waiver.bug]?.title, ...Object.keys(waiver.results)];
  waiver.text = words.join(" ").toLowerCase();
}
byId("summary").textContent = [
  `${count(data.waivers.length, "waiver")} and ${count(Object.keys(data.bugs).length, "bug")}, from ${data.source}`,
  data.commit && `commit ${data.commit}`, date(data.now), ...data.notes,
].filter(Boolean).join(" · ");
drawQuestions();
drawLosses();
drawTimeline();
change({});

addEventListener("resize", drawTimeline);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
byId("search").addEventListener("input", (event) => change({ words: event.target.value.toLowerCase().split(/\s+/) }));
byId("more").addEventListener("click", () => change({ shown: view.shown + PAGE }));
for (const button of document.querySelectorAll("[data-sort]")) {
  const sort = button.dataset.sort;
  button.addEventListener("click", () => change({ sort, direction: sort === view.sort ? -view.direction : sort === "age" ? -1 : 1 }));
}
