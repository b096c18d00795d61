// The top of the Runs screen: the drop zone, what became of an upload, the samples, and how to save a run.

import { evalList } from "steplens/pages/runs/evals.js";

// What is in the paste dialog. It stays until it has been stored, so that a refused text can be mended.
let draft = "";

function paste(text) {
  draft = text;
  upload([Object.assign(new File([text], "Pasted text"), { pasted: text })]);
}

function pasteDialog() {
  const field = h("textarea", { rows: 12, required: true, spellcheck: false, ariaLabel: "The run as text", placeholder: "JSON, JSON Lines, or what print(agent.memory.steps) gives" });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", { method: "dialog" }, h("h2", {}, "Paste a run"), field, h("div.row.end", {}, cancel, h("button.primary", {}, "Open")));
  const dialog = h("dialog", { ariaLabel: "Paste a run" }, form);
  field.oninput = () => (draft = field.value);
  form.onsubmit = () => paste(field.value);
  uploads.edit = () => {
    field.value = draft;
    dialog.showModal();
  };
  return dialog;
}

function dropZone() {
  const input = h("input", { type: "file", multiple: true, hidden: true });
  input.onchange = () => {
    upload([...input.files]);
    input.value = "";
  };
  const dialog = pasteDialog();
  const choose = h("button.primary", { onclick: () => input.click() }, "Choose files");
  const pasting = h("button", { onclick: () => uploads.edit() }, "Paste text");
  const formats = h("small", {}, "One run, or a whole eval as a folder or archive: smolagents, coding agents, Inspect, tau-bench, chats or spans");
  return h("section.drop", {}, h("div", {}, h("h2", {}, "Drop run files here"), formats), h("div.row", {}, choose, pasting), input, dialog);
}

// A drop or a paste counts anywhere on the screen, for as long as the screen is open.
function listen(zone) {
  const stop = new AbortController();
  const on = (name, handle) => document.addEventListener(name, (event) => (zone.isConnected ? handle(event) : stop.abort()), stop);
  const withFiles = (handle) => (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    handle?.(event);
  };
  on("dragover", withFiles());
  on("dragleave", withFiles());
  on("drop", withFiles(async ({ dataTransfer }) => upload(await droppedFiles(dataTransfer))));
  on("paste", (event) => {
    if (event.composedPath()[0].matches?.("input, textarea")) return;
    const { files } = event.clipboardData;
    const text = event.clipboardData.getData("text/plain");
    if (files.length) upload([...files]);
    else if (text.trim()) paste(text);
  });
}

// How many there are in all, and each of them a click away.
function counted(count, first, words) {
  if (count <= 1) return first.map((sentence) => h("div.warn", {}, sentence));
  const rest = count > first.length && h("div", {}, `And ${(count - first.length).toLocaleString()} more.`);
  return [h("details.warn", { open: count <= 3 }, h("summary", {}, words), first.map((sentence) => h("div", {}, sentence)), rest)];
}

function outcomeOf({ name, file, runs, upload, report, error, cancelling, ...item }) {
  const edit = file.pasted && h("button.quiet", { onclick: () => uploads.edit() }, "Edit the text");
  if (error) return h("li.bad", { role: "alert" }, error, " ", edit);
  const [files, rows, notes] = [item.left_out, item.rows_left_out, [...new Set(runs.flatMap((run) => run.warnings ?? []))]];
  const warnings = [
    ...counted(files.count, files.first, `${files.count.toLocaleString()} of its files or runs could not be read`),
    ...counted(rows.count, rows.first, `${plural(rows.count, "row")} of scores could not be used`),
    ...counted(notes.length, notes.slice(0, 200), `${plural(notes.length, "warning")} about its runs`),
  ];
  if (cancelling) warnings.unshift(h("div.warn", {}, "It had already been stored when you cancelled."));
  if (!runs.length) return h("li", {}, `${name} scores ${plural(item.scored, "run")}.`, warnings);
  const [only] = runs;
  if (runs.length === 1) return h("li", {}, h("div.clip", {}, link("a", only.url, {}, name), !only.new && " (already stored)"), warnings);
  const holds = `${name} holds ${plural(runs.length, "run")}${item.eval && item.eval !== name ? `, stored as the eval ${item.eval}` : ""}.`;
  return h("li", {}, h("div.row", {}, holds, link("a.button.primary", report, {}, "See their report"), link("a.button", `?upload=${upload}`, {}, "List only these")), warnings);
}

function report() {
  const [status, bar, list] = [h("b.clip", { role: "status" }), h("progress", { ariaLabel: "Upload" }), h("ul")];
  const together = h("span");
  const button = h("button.quiet.end", { onclick: () => (uploads.busy ? cancelUploads() : ((uploads.items = []), uploads.show())) });
  const element = h("section.report", {}, h("div.line", {}, status, together, bar, button), list);

  function draw() {
    const done = uploads.items.filter(({ runs, error }) => runs || error);
    const current = uploads.items.find((item) => !done.includes(item));
    const failed = done.filter(({ error }) => error).length;
    const runs = done.flatMap((item) => item.runs ?? []);
    const added = runs.filter((run) => run.new).length;
    const scored = done.reduce((sum, item) => sum + (item.scored ?? 0), 0);
    const unread = done.reduce((sum, item) => sum + (item.left_out?.count ?? 0), 0);
    const duplicates = runs.length - added;
    element.hidden = !uploads.items.length;
    bar.hidden = !current;
    button.textContent = current ? "Cancel" : "Dismiss";
    if (current) {
      const place = uploads.items.length > 1 ? ` (${done.length + 1} of ${uploads.items.length})` : "";
      status.textContent = `${current.cancelling ? "Cancelling" : "Reading"} ${current.name}${place}`;
      current.sent < 1 ? (bar.value = current.sent) : bar.removeAttribute("value");
    } else {
      status.textContent = [added && `${plural(added, "run")} stored`, duplicates && `${plural(duplicates, "run")} already stored`, scored && `${plural(scored, "run")} scored`, unread && `${unread.toLocaleString()} left out`, failed && `${plural(failed, "file")} not opened`].filter(Boolean).join(", ");
    }
    const evals = new Set(current ? [] : done.filter((item) => item.eval).map((item) => `where=${encodeURIComponent(`eval=${item.eval}`)}`));
    const address = evals.size > 1 ? `report?${[...evals].join("&")}` : "";
    if (together.dataset.address !== address) fill(together, !!address && link("a", address, {}, `Compare these ${evals.size} evals`)).dataset.address = address;
    const errorsFirst = done.toSorted((a, b) => !a.error - !b.error);
    const lines = errorsFirst.map((item) => (item.shown ??= outcomeOf(item)));
    if (lines.length !== list.children.length || lines.some((line) => line.parentNode !== list)) fill(list, lines);
  }
  return { element, draw };
}

function howToSave(ways) {
  const code = h("pre");
  const actions = h("span.end");
  const tabs = ways.map(([name, source]) => h("button.tab", { onclick: () => choose(name, source) }, name));
  function choose(name, source) {
    for (const tab of tabs) tab.ariaPressed = String(tab.textContent === name);
    code.textContent = source;
    fill(actions, copyButton(source));
  }
  choose(...ways[0]);
  return h("section.how", {}, h("div.row", {}, h("h3", {}, "From your own agent"), tabs, actions), code);
}

function sampleLinks({ samples, empty }) {
  const card = ({ address, title, task, facts }) => link("a.sample", address, { title: task }, h("b", {}, title), empty && [h("span", {}, task), h("small", {}, facts)]);
  const about = "Real smolagents agents with a scripted model";
  const head = empty ? h("div.row", {}, h("h2", {}, "Or open a sample"), h("small", {}, about)) : h("small", { title: about }, "Scripted samples");
  return samples.length > 0 && [head, h("div.cards", {}, samples.map(card))];
}

// Coding agents' transcripts in their usual folders. Nothing in them is read before a click.
function transcriptButtons(folders) {
  const isWaiting = (key) => uploads.items.some(({ file, runs, error }) => file.transcripts === key && !runs && !error);
  const read = (chosen) => upload(chosen.filter(({ key }) => !isWaiting(key)).map(({ key, tool }) => ({ name: tool, transcripts: key })));
  const card = (folder) => h("button.sample", { onclick: () => read([folder]), title: folder.path }, h("b", {}, folder.tool), h("span", {}, folder.sessions), h("small.clip", {}, folder.path));
  const all = folders.length > 1 && h("button.end", { onclick: () => read(folders) }, "Read them all");
  const head = h("div.row", {}, h("h2", {}, "Found on this computer"), h("small", {}, "A click reads a folder into your store. Nothing leaves the computer."), all);
  return folders.length > 0 && [head, h("div.cards", {}, folders.map(card))];
}

export default mounted((root, send) => {
  const [zone, outcome, top, samples] = [dropZone(), report(), h("div.top"), h("section.samples")];
  const evals = evalList();
  const found = h("section.samples.found");
  fill(root, top, found, outcome.element, samples, evals.element);
  listen(zone);
  return (data) => {
    root.classList.toggle("empty", data.empty);
    if (!top.children.length && data.canEdit) fill(top, zone, howToSave(data.ways));
    const offered = `${data.empty} ${data.samples.length}`;
    if (samples.dataset.offered !== offered) fill(samples, sampleLinks(data)).dataset.offered = offered;
    const folders = JSON.stringify(data.transcripts);
    if (found.dataset.folders !== folders) fill(found, transcriptButtons(data.transcripts)).dataset.folders = folders;
    evals.draw(data.evals);
    uploads.limit = data.limit;
    uploads.show = outcome.draw;
    uploads.stored = () => {
      const [only, ...others] = uploads.items;
      if (uploads.items.some(({ file, runs }) => runs && file.pasted === draft)) draft = "";
      if (root.isConnected && !others.length && only.runs?.length === 1 && !only.cancelling && !only.left_out.count && !only.rows_left_out.count) {
        uploads.items = [];
        window.steplens.go(`./${only.runs[0].url}`);
      } else if (root.isConnected) {
        uploads.show();
        send("stored", Date.now());
      }
    };
    uploads.show();
  };
});
