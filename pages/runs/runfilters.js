// The Runs screen's search, filters and distributions. Each writes the address, and Python answers with new rows.

const RANGES = { steps: "Steps", errors: "Errors", failed: "Failed calls", tokens: "Tokens", cost: "Cost", date: "Date" };
const FILTERS = ["q", "where", "score", "outcome", "model", "file", "task", "cause", "reason", "tool", "id", "except", "upload", "added", ...Object.keys(RANGES)];

function changed(changes) {
  const query = new URLSearchParams(location.search);
  query.delete("page");
  for (const [name, values] of Object.entries(changes)) {
    query.delete(name);
    for (const value of [values].flat()) if (value) query.append(name, value);
  }
  return query.size ? `?${query}` : "";
}

const change = (changes) => window.steplens.go(`./${changed(changes)}`);

const unfiltered = () => changed(Object.fromEntries(FILTERS.map((name) => [name, null])));

const withLabel = (label) => changed({ where: [...new Set([...new URLSearchParams(location.search).getAll("where"), label])] });

function filtersOnly(query) {
  const kept = new URLSearchParams(FILTERS.flatMap((name) => (query[name] ?? []).map((value) => [name, value])));
  return kept.size ? `?${kept}` : "";
}

function searchField() {
  const field = h("input.search", { type: "search", ariaLabel: "Search runs", placeholder: "Search all text of all runs", maxLength: 10000 });
  let timer;
  field.oninput = () => {
    clearTimeout(timer);
    field.dataset.typed = "";
    timer = setTimeout(() => {
      if (!field.isConnected) return;
      // One search is one step back in the browser's history, however many keys it took.
      if (field.value && new URLSearchParams(location.search).has("q")) history.replaceState({}, "", `./${changed({ q: field.value })}`);
      delete field.dataset.typed;
      change({ q: field.value });
    }, 200);
  };
  return field;
}

function rangeFields(name) {
  const kind = name === "date" ? { type: "date" } : { type: "number", min: 0, step: "any" };
  const ends = ["from", "to"].map((end) => h("input", { ...kind, ariaLabel: `${RANGES[name]} ${end}`, placeholder: end }));
  for (const end of ends) end.onchange = () => change({ [name]: ends.some(({ value }) => value) && ends.map(({ value }) => value).join("..") });
  return ends;
}

function chip(words, name, rest = null) {
  return link("a.chip", changed({ [name]: rest }), { title: `${words}\nRemove this filter` }, h("span.clip", {}, words), "×");
}

function rangeWords(name, given) {
  const spell = (end) => (name === "date" ? end : (name === "cost" ? "$" : "") + Number(end).toLocaleString("en", { maximumFractionDigits: 4 }));
  const [low, high] = given.split("..").map((end) => end && spell(end));
  return `${RANGES[name]} ${!high ? `≥ ${low}` : !low ? `≤ ${high}` : low === high ? low : `${low} to ${high}`}`;
}

function filterBar() {
  const search = searchField();
  const selects = Object.entries({ score: "Score", outcome: "Outcome", model: "Model" }).map(([name, ariaLabel]) =>
    h("select", { name, ariaLabel, onchange: ({ target }) => change({ [name]: target.value }) }),
  );
  const byLabel = h("select", { ariaLabel: "Label", onchange: () => window.steplens.go(`./${withLabel(byLabel.value)}`) });
  const ranges = Object.keys(RANGES).map((name) => [name, rangeFields(name)]);
  const labelled = ranges.map(([name, ends]) => h("div.range", {}, h("small", {}, name === "cost" ? "Cost, $" : RANGES[name]), ends));
  const panel = h("div.ranges.row", { hidden: true }, labelled);
  const more = h("button", { ariaExpanded: "false" }, "More filters");
  more.onclick = () => (more.ariaExpanded = String(!(panel.hidden = !panel.hidden)));
  const chips = h("div.row");

  function draw({ query, choices, labels, questions, causes, reasons }) {
    const given = (name) => query[name]?.at(-1) ?? "";
    if (!("typed" in search.dataset)) search.value = new URLSearchParams(location.search).get("q") ?? "";
    for (const select of selects) {
      const options = choices[select.name];
      select.hidden = select.name === "score" && !given("score") && options.every(([value]) => value === "none");
      fill(select, [["", `Any ${select.name}`], ...options].map(([value, words]) => h("option", { value }, words)));
      select.value = options.some(([value]) => value === given(select.name)) ? given(select.name) : "";
    }
    const option = (key) => ([value, count]) => h("option", { value: `${key}=${value}` }, `${value} (${count.toLocaleString("en")})`);
    fill(byLabel, h("option", { value: "" }, "Any label"), labels.map(([key, values]) => h("optgroup", { label: questions.includes(key) ? `${key}, a model's answer` : key }, values.map(option(key)))));
    byLabel.hidden = !labels.length;
    for (const [name, ends] of ranges) {
      ends.forEach((end, index) => end.matches(":focus") || (end.value = given(name).split("..")[index] ?? ""));
    }
    const active = ranges.filter(([name]) => given(name).includes("..")).map(([name]) => chip(rangeWords(name, given(name)), name));
    const named = { file: `From ${query.file?.join(", ")}`, task: `Task: ${given("task")}`, id: "Chosen runs", except: `Without ${plural(query.except?.length ?? 0, "run")}`, upload: "From the upload", added: "Added together" };
    const each = (name, words) => (query[name] ?? []).map((value) => chip(words(value), name, query[name].filter((other) => other !== value)));
    const repeated = [each("cause", (cause) => `Cause: ${causes[cause] ?? cause}`), each("reason", (reason) => `Reason: ${reasons[reason] ?? reason}`), each("tool", (tool) => `Tool: ${tool}`), each("where", (label) => (questions.includes(label.split("=")[0]) ? `A model's answer: ${label}` : label))];
    fill(chips, Object.entries(named).map(([name, words]) => query[name] && chip(words, name)), repeated.flat(), active);
  }
  return { controls: [search, ...selects, byLabel, more, chips], panel, draw };
}

function distributions({ spreads, count }) {
  if (spreads?.length === 0) return null;
  const title = `Reads the cost, steps and tokens of all ${plural(count, "run")}`;
  const shown = spreads?.map(histogram) ?? link("a", changed({ distributions: "1" }), { title }, "Show distributions");
  return h("aside", { ariaLabel: "Distributions" }, shown);
}

function histogram({ name, bins, ends, median, unknown, log }) {
  const scale = log ? ends.toSpliced(1, 0, "log") : ends;
  const tallest = Math.max(...bins.map(({ count }) => count));
  const bars = bins.map(({ count, bounds, words }) => {
    if (!count) return h("span.bar");
    const title = `${words}: ${plural(count, "run")}`;
    return link("a.bar", changed({ [name]: bounds }), { title, ariaLabel: `${RANGES[name]} ${title}` }, h("i", { style: `height:${(100 * count) / tallest}%` }));
  });
  return h(
    "figure",
    {},
    h("figcaption.ends", {}, h("h3", {}, RANGES[name]), median && h("small", {}, `median ${median}`)),
    h("div.plot", {}, bins.length > 0 && [h("div.bars", {}, bars), h("div.ends", {}, scale.map((words) => h("small", {}, words)))]),
    unknown > 0 && h("small", {}, `${unknown.toLocaleString("en")} unknown`),
  );
}
