// The table of stored runs: sorting, selecting, and what can be done to a selection.

import { dialogs } from "steplens/pages/runs/runactions.js";
import { pager } from "steplens/pages/shared/pager.js";

const COLUMNS = { title: "Run", score: "Score", answer: "Answer", labels: "Labels", outcome: "Outcome", model: "Model", steps: "Steps", errors: "Step errors", failed: "Failed calls", tokens: "Tokens", cost: "Cost", time: "Time", date: "Date" };
const WORDY = ["title", "answer", "outcome", "model"];
const TONES = { answered: "done", max_steps: "warn", crashed: "bad", lost: "bad", running: "live", unfinished: "open" };
const TABLES = { runs: "Runs", steps: "Steps", calls: "Tool calls", causes: "Causes", findings: "Findings", answers: "Answers" };

// Titles by id. The selection outlasts paging, filtering and a visit to a run.
const selected = new Map();

function heading(name, order) {
  if (name === "labels") return h("th.labels.muted", { scope: "col" }, COLUMNS[name]);
  const first = WORDY.includes(name) ? name : `-${name}`;
  const next = order === first ? (first === name ? `-${name}` : name) : first;
  const way = { [name]: "ascending", [`-${name}`]: "descending" }[order];
  const arrow = way && h("span", { ariaHidden: "true" }, way === "ascending" ? " ↑" : " ↓");
  return h(`th.${name}`, { scope: "col", ariaSort: way ?? null, title: name === "failed" ? "Tool calls that failed" : null }, link("a", changed({ sort: next }), {}, COLUMNS[name], arrow));
}

function dateCell({ started, added }) {
  if (!started) return h("td.date.none", { title: `The run records no time. It was added ${new Date(1000 * added).toLocaleString()}`, ariaLabel: "unknown" }, "–");
  const time = new Date(1000 * started);
  const year = time.getFullYear() === new Date().getFullYear() ? { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } : { year: "numeric" };
  const title = `Started ${time.toLocaleString()}`;
  return h("td.date", { title }, time.toLocaleString("en", { month: "short", day: "numeric", ...year }));
}

const cell = (name, value, title = "") => h(`td.${name}`, { title: value == null ? "Unknown" : title }, value ?? h("span.muted", { ariaLabel: "unknown" }, "–"));

const countCell = (name, number, title) => cell(`${name}.${number ? "bad" : "none"}`, number?.toLocaleString("en"), title);

function scoreCell({ score, verdict, rule }) {
  if (score == null) return h("td.score.none", { title: verdict, ariaLabel: verdict }, "–");
  return h(`td.score.${{ 1: "good", 0: "bad" }[score] ?? ""}`, { title: rule && `By ${rule}` }, verdict);
}

function answerCell({ answer, expected, score }) {
  const right = expected != null && score !== 1 && `Expected: ${expected}`;
  return h("td.answer", { title: [answer, right].filter(Boolean).join("\n") }, h("div.clip", {}, answer || h("span.muted", {}, "–")), right && h("small.clip", {}, right));
}

function labelsCell({ labels, answers }) {
  const answer = ({ label, by, title }) => link("a.tag.by-model.clip", withLabel(label), { title }, h("small", {}, `${by}: `), label);
  const tag = ([key, value]) => link("a.tag.clip", withLabel(`${key}=${value}`), { title: `Only runs with ${key}=${value}` }, /\p{L}{2}/u.test(value) && !/^(true|false|yes|no|on|off|none)$/i.test(value) ? value : `${key}=${value}`);
  return h("td.labels", { title: labels.map((pair) => pair.join("=")).join("\n") }, h("div", {}, labels.slice(0, 3).map(tag)), answers.length > 0 && h("div", {}, answers.slice(0, 2).map(answer)));
}

// A column in which no listed run has anything to say is left out.
function columnsOf({ rows, order }) {
  const has = {
    score: rows.some((row) => row.score != null),
    answer: rows.some((row) => row.answer || row.expected),
    labels: rows.some((row) => row.labels.length || row.answers.length),
    model: rows.some((row) => row.model),
    failed: rows.some((row) => row.failed && row.failed !== row.errors),
    tokens: rows.some((row) => row.tokens),
    cost: rows.some((row) => row.cost),
    time: rows.some((row) => row.time),
    date: rows.some((row) => row.started),
  };
  return Object.keys(COLUMNS).filter((name) => (has[name] ?? true) || order.replace("-", "") === name);
}

function downloads(filters) {
  const query = new URLSearchParams(filters);
  if (query.has("date")) query.set("utc_offset", 60 * new Date().getTimezoneOffset());
  const file = (kind, suffix, words) => h("a", { href: `./api/table/${kind}.${suffix}?${query}`, download: `${kind}.${suffix}`, ariaLabel: `${TABLES[kind]} as ${words}` }, words);
  return Object.entries(TABLES).map(([kind, name]) => [h("span", {}, name), file(kind, "csv", "CSV"), file(kind, "parquet", "Parquet")]);
}

export default mounted((root, send) => {
  const filters = filterBar();
  const [count, chosen, body] = [h("span.muted.count", { role: "status" }), h("div.row.chosen"), h("div.results")];
  const [report, menu, notice] = [h("span.end.row"), h("div.menu", { popover: "auto" }), h("div.notice", { role: "status", hidden: true })];
  const download = h("button", { popoverTargetElement: menu }, "Download");
  download.onclick = () => {
    const { right, bottom } = download.getBoundingClientRect();
    Object.assign(menu.style, { top: `${bottom + 4}px`, right: `${innerWidth - right}px` });
  };
  fill(root, h("div.row.filters", {}, filters.controls, report, download, menu, count), filters.panel, chosen, notice, body);
  let boxes = [];
  let data;
  // The filters under which all matches are selected, or null.
  let allOf = null;
  // The ids of those matches that were unticked since, and of the unticked runs that no longer match.
  const [unticked, unlisted] = [new Set(), new Set()];
  let deleting, noticeTimer;

  const actions = dialogs(root, send, (verb, words) => {
    if (verb === "delete") clear(deleting);
    Object.assign(notice, { textContent: words, hidden: !words });
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => (notice.hidden = true), 5000);
  });

  function remove(target) {
    deleting = target.which.ids;
    actions.remove(target, target.which.ids?.length ?? target.which.count);
  }

  const one = (row) => ({ words: "1 run", titles: [row.title], which: { ids: [row.id] } });

  function selection() {
    if (allOf == null) return { words: plural(selected.size, "run"), titles: [...selected.values()], which: { ids: [...selected.keys()] } };
    const titles = data.rows.filter(({ id }) => isTicked(id)).map((row) => row.title);
    return { words: plural(size(), "run"), titles, which: { query: allButUnticked(), count: size(), newest: data.newest } };
  }

  const isTicked = (id) => (allOf == null ? selected.has(id) : !unticked.has(id));

  const size = () => (allOf == null ? selected.size : data.count - [...unticked].filter((id) => !unlisted.has(id)).length);

  function allButUnticked() {
    const query = new URLSearchParams(allOf);
    for (const id of unticked) query.append("except", id);
    return query.size ? `?${query}` : "";
  }

  // Runs on other pages may have been deleted or changed meanwhile, which only the server knows.
  async function recount() {
    const [query, ids] = [allOf, [...(allOf == null ? selected.keys() : unticked)]];
    if (!ids.length) return;
    const body = JSON.stringify({ ids, query: query ?? "", offset: 60 * new Date().getTimezoneOffset() });
    const response = await fetch("./api/matching", { method: "POST", headers: { "content-type": "application/json" }, body }).catch(() => null);
    if (!response?.ok) return;
    const [matching, before] = [new Set(await response.json()), size()];
    if (query !== allOf) return;
    for (const id of ids) {
      if (matching.has(id)) unlisted.delete(id);
      else if (query == null) selected.delete(id);
      else unlisted.add(id);
    }
    if (size() !== before) drawSelection();
  }

  function clear(ids = null) {
    if (!ids) allOf = null;
    for (const id of ids ?? [...selected.keys()]) selected.delete(id);
    drawSelection();
  }

  function select(rows, on) {
    for (const { id, title } of rows) {
      if (allOf == null) on ? selected.set(id, title) : selected.delete(id);
      else on ? unticked.delete(id) : unticked.add(id);
    }
    if (!size()) allOf = null;
    drawSelection();
  }

  function selectAll() {
    for (const ids of [selected, unticked, unlisted]) ids.clear();
    allOf = data.filters;
    drawSelection();
  }

  function drawSelection() {
    const isAll = allOf != null;
    const ids = isAll ? data.tuned.filter(isTicked) : [...selected.keys()];
    const each = (name) => ids.map((id) => `${name}=${id}`).join("&");
    const canWiden = isAll ? size() < data.count : data.count > 1 && (data.count > data.rows.length || data.rows.some(({ id }) => !selected.has(id)));
    for (const [box, rows] of boxes) box.checked = rows.every(({ id }) => isTicked(id));
    chosen.hidden = !size();
    fill(
      chosen,
      h("b", {}, `${size().toLocaleString("en")} selected`),
      canWiden && h("button.quiet", { onclick: selectAll }, `Select all ${data.count.toLocaleString("en")}`),
      link("a.button", size() === 2 && ids.length === 2 ? `compare?run=${ids[0]}&with=${ids[1]}` : null, { title: "Compare two runs" }, "Compare"),
      link("a.button", `report${isAll ? allButUnticked() || "?all=1" : `?${each("id")}`}`, { title: "A report on these runs" }, "Report"),
      link("a.button", `pruning?${each("run")}&view=tune`, { title: "Find a pruning policy for these runs" }, ids.length < size() ? `Tune ${ids.length} of them` : "Tune"),
      link("a.button", `ask${isAll ? allButUnticked() : `?${each("id")}`}`, { title: "Ask a model about these runs" }, "Ask"),
      data.canEdit && h("button", { onclick: () => actions.label(selection(), data.labels.map(([key]) => key)) }, "Label"),
      data.canEdit && h("button", { onclick: () => actions.score(selection()) }, "Score"),
      data.canEdit && h("button", { onclick: () => actions.price(selection()) }, "Price"),
      data.canEdit && h("button", { onclick: () => remove(selection()) }, "Delete selected"),
      h("button.quiet", { onclick: () => clear() }, "Clear"),
    );
  }

  function checkbox(rows, ariaLabel) {
    const box = h("input", { type: "checkbox", ariaLabel, onchange: () => select(rows, box.checked) });
    boxes.push([box, rows]);
    return box;
  }

  function titleCell(row) {
    const buttons = h(
      "span.actions",
      {},
      row.task && h("button.quiet", { title: "All runs of this task", onclick: () => window.steplens.go(`./?task=${encodeURIComponent(row.task)}`) }, "Same task"),
      data.canEdit && h("button.quiet", { onclick: () => actions.score(one(row)) }, "Score"),
      data.canEdit && h("button.quiet", { onclick: () => actions.rename({ ...one(row), titles: [row.name] }) }, "Rename"),
      data.canEdit && h("button.quiet", { onclick: () => remove(one(row)) }, "Delete"),
    );
    const name = link("a.clip", row.address, { title: `${row.title}\n${row.source}` }, row.title);
    return h("td.title", {}, name, h("div", {}, h(`small.clip${row.hit ? ".hit" : ""}`, { title: row.hit }, row.hit ?? row.source), buttons));
  }

  const cells = {
    title: titleCell,
    score: scoreCell,
    answer: answerCell,
    labels: labelsCell,
    outcome: (row) => h(`td.outcome.${TONES[row.status]}`, {}, row.outcome),
    model: (row) => cell("model", row.model?.split("/").at(-1), row.model),
    steps: (row) => cell("steps", row.steps),
    errors: (row) => countCell("errors", row.errors),
    failed: (row) => countCell("failed", row.failed, row.calls),
    tokens: (row) => cell("tokens", row.tokens, row.split),
    cost: (row) => cell("cost", row.cost),
    time: (row) => cell("time", row.time),
    date: dateCell,
  };

  function table() {
    const { rows, order } = data;
    if (!rows.length) return h("p.nothing", {}, "No run matches. ", link("a", unfiltered(), {}, "Show all runs"));
    const names = columnsOf(data);
    const line = (row) => h("tr", {}, h("td.pick", {}, checkbox([row], `Select ${row.title}`)), names.map((name) => cells[name](row)));
    const all = h("th.pick", {}, checkbox(rows, "Select all on this page"));
    const head = h("thead", {}, h("tr", {}, all, names.map((name) => heading(name, order))));
    return h(`table${names.length > 10 ? ".crowded" : ""}`, { ariaLabel: "Runs" }, head, h("tbody", {}, rows.map(line)));
  }

  return (fresh) => {
    data = { ...fresh, filters: filtersOnly(fresh.query) };
    const focusable = () => [...body.querySelectorAll("a, input, button")];
    const focused = focusable().indexOf(root.getRootNode().activeElement);
    const listed = data.count === data.stored ? "" : `${data.count.toLocaleString("en")} of `;
    if (allOf !== data.filters) allOf = null;
    for (const { id, title } of data.rows) if (selected.has(id)) selected.set(id, title);
    boxes = [];
    filters.draw(data);
    count.textContent = [listed + plural(data.stored, "run"), ...data.totals].join(" · ");
    const ask = data.count > 0 && link("a.button", `ask${data.filters}`, { title: "Ask a model about the listed runs" }, "Ask");
    fill(report, ask, data.count > 1 && link("a.button", `report${data.filters || "?all=1"}`, { title: "A report on the listed runs" }, "Report"));
    fill(menu, downloads(data.filters));
    fill(body, h("div.table", {}, table(), pager(data.pager)), distributions(data));
    drawSelection();
    recount();
    actions.answered(data.answer);
    focusable()[focused]?.focus({ preventScroll: true });
  };
});
