// The right-hand pane: the selected row as Step, Prompt or Raw, under the controls that move through the run.

import { answerOriginsView, findOrigin, selectionView } from "steplens/viewer/js/origins.js";

const VIEWS = { "": "Step", prompt: "Prompt", raw: "Raw" };
const LONGEST_TRACE = 200;

class Detail {
  /** What is on screen, so that a live run's progress redraws it only if it has changed. */
  #shown = {};
  #request = 0;
  #traced = {};

  constructor(viewer) {
    this.viewer = viewer;
    this.position = el("input", { "aria-label": "Go to step", title: "Go to step (g)", inputmode: "decimal" });
    this.position.onfocus = () => this.position.select();
    this.position.onblur = () => this.#drawControls();
    this.position.onkeydown = ({ key }) => {
      if (key !== "Enter") return;
      const step = this.position.value.replace(/[\s,]/g, "");
      if (step) viewer.set({ step });
      viewer.list.scroller.focus();
    };
    this.total = el("span.muted");
    this.title = el(".title");
    this.tabs = Object.entries(VIEWS).map(([view, name]) =>
      el(
        "button",
        { role: "tab", title: `${name} (${name[0].toLowerCase()})`, onclick: () => viewer.set({ view }) },
        name,
      ),
    );
    this.addNote = iconButton("note", "Add a note (a)", () => viewer.notes.compose());
    this.retry = el("span.retry", { title: "Ask a model to take this step again, with or without edits" });
    this.content = el(".content");
    this.traced = el(".traced", { role: "status" });
    this.body = el(
      ".detail",
      { role: "tabpanel", tabindex: 0, "aria-label": "Step" },
      viewer.notes.element,
      this.traced,
      this.content,
    );
    this.origin = el(
      "button.origin",
      { hidden: true, onclick: () => this.trace() },
      "Where did this come from?",
      el("kbd", "o"),
    );
    this.origin.onpointerdown = (event) => event.preventDefault();
    this.body.onpointerdown = () => viewer.live.stay();
    this.body.onscroll = () => (this.offerTrace(), this.body.scrollTop && viewer.live.stay());
    const controls = el(
      ".toolbar.controls",
      el(
        ".stepper",
        iconButton("previous", "Previous (k)", () => viewer.move(-1)),
        el("span.muted", "Step"),
        this.position,
        this.total,
        iconButton("next", "Next (j)", () => viewer.move(1)),
      ),
      viewer.player.element,
      this.title,
      viewer.live.toggle,
      this.retry,
      el(".tabs", { role: "tablist" }, this.tabs),
      viewer.source.addNote && this.addNote,
      iconButton("keys", "Keys (?)", () => showKeys(viewer)),
    );
    this.element = el(".pane", controls, this.body, viewer.live.element, this.origin);
  }

  get view() {
    return Object.hasOwn(VIEWS, this.viewer.state.view) ? this.viewer.state.view : "";
  }

  get showsPrompt() {
    return this.#shown.view === "prompt" && Boolean(this.content.querySelector(".messages"));
  }

  /** Draws within this frame if the row has been prefetched. */
  async draw() {
    const { viewer, view } = this;
    const { row, run } = viewer;
    const request = ++this.#request;
    this.#drawControls();
    this.drawOrigin();
    if (!row) return this.#show({}, [], this.#missing());
    try {
      const name = run.chunkOf("rows", row.index);
      this.body.ariaBusy = true;
      const item = (run.peek(name) ?? (await run.part(name))).find(({ id }) => id === row.id);
      if (request !== this.#request || !item) return;
      const extras = row.id === "run" ? [viewer.verdict?.findings, viewer.notes.all, run.header.warnings] : viewer.findingsOf(row);
      const shown = {
        id: row.id,
        view,
        pattern: `${viewer.filters.pattern}`,
        item,
        extras: JSON.stringify(view || extras),
      };
      const views = { prompt: () => promptView(viewer, row, () => this.#revealMatch()), raw: () => this.#raw(row) };
      const content = this.#isShown(shown) ? null : view ? await views[view]() : this.#step(row, item);
      if (request === this.#request) this.#show(shown, this.#heading(item), content);
    } catch (error) {
      const retry = el("button.link", { onclick: () => this.draw() }, "Try again");
      if (request === this.#request) this.#show({}, [], notice("bad", `${error.message} `, retry));
    }
  }

  /** The origin of the value that was selected in the row `from`. It stays above each step until the search ends. */
  drawOrigin() {
    const { viewer } = this;
    const { q, from } = viewer.state;
    const row = q && viewer.run.byId.get(from);
    const key = row ? JSON.stringify([q, from]) : "";
    if (key === this.#traced.key) return this.#traced.origin;
    const show = (content) => key === this.#traced.key && fill(this.traced, content);
    const found = row ? findOrigin(viewer, q.replace(/^"(.+)"$/, "$1"), searchPattern(q), row) : Promise.resolve(null);
    const origin = found.then(
      (origin) => (show(origin && selectionView(viewer, origin)), origin),
      (error) => void show(notice("bad", error.message)),
    );
    this.#traced = { key, origin };
    fill(this.traced);
    return origin;
  }

  #isShown(shown) {
    const same = (key) => JSON.stringify(shown[key]) === JSON.stringify(this.#shown[key]);
    return ["id", "view", "pattern", "extras", "item"].every(same);
  }

  #show(shown, heading, content) {
    const moved = ["id", "view", "pattern"].some((key) => shown[key] !== this.#shown[key]);
    this.#shown = shown;
    fill(this.title, heading);
    this.viewer.notes.draw(shown.id ? this.viewer.row : null);
    setAttributes(this.body, { "data-step": shown.id, "data-view": shown.view, "aria-busy": null });
    if (!content) return;
    const scrollTop = moved ? 0 : this.body.scrollTop;
    fill(this.content, content);
    this.body.scrollTop = scrollTop;
    this.origin.hidden = true;
    if (moved && this.viewer.filters.pattern) this.#revealMatch();
  }

  #revealMatch() {
    const mark = this.content.querySelector("mark");
    const [box, pane] = [mark?.getBoundingClientRect(), this.body.getBoundingClientRect()];
    if (box && (box.top < pane.top || box.bottom > pane.bottom)) mark.scrollIntoView({ block: "center" });
  }

  #drawControls() {
    const { row, run, notes } = this.viewer;
    if (!this.position.matches(":focus")) this.position.value = row?.top ? row.id.replace(/\.[a-z]+$/, "") : "";
    this.position.style.width = `${Math.max(this.position.value.length, `${run.steps.length}`.length, 2) + 2}ch`;
    fill(this.total, `of ${count(run.steps.length)}`);
    Object.keys(VIEWS).forEach((view, index) => (this.tabs[index].ariaSelected = view === this.view));
    const { source } = this.viewer;
    const agent = row?.depth ? `${source.id}.${row.agent}` : source.id;
    const retry = row?.kind === "action" && source.link?.("retry", { run: agent, step: row.position }, "Try again");
    if (this.retry.firstChild?.href !== retry?.href) fill(this.retry, retry);
    this.addNote.disabled = !notes.canAdd(row);
  }

  #heading({ label, facts, ownNumber }) {
    return [el("h2", label), [...facts, ownNumber].map((fact) => fact && el("span", { title: fact }, fact))];
  }

  #step(row, item) {
    const { viewer } = this;
    const section = (each) => this.#section(each, `step-${row.id}-${each.part}`);
    const children = viewer.run.rows[row.index + 1]?.depth > row.depth ? viewer.run.rows : [];
    const agents = children.filter(
      (other) => other.kind === "run" && other.id.replace(/\.\d+$/, "") === row.id && other !== row,
    );
    return [
      item.crashed && notice("bad", "The agent crashed at this step."),
      viewer.findingsOf(row).map((finding) => findingView(viewer, finding, false)),
      item.sections.map(section),
      item.sections.some(({ part }) => part === "answer") && this.#answerOrigins(row),
      agents.map((agent) => el(".card", viewer.link({ step: agent.id }, agent.gist))),
      item.about && overviewView(viewer, row, item.about, item.changes, !row.depth && this.#answerOrigins(viewer.run.lastAnswer)),
      !item.sections.length && !item.about && el(".empty", "The source recorded no text for this step."),
    ];
  }

  #answerOrigins(row) {
    return row && answerOriginsView(this.viewer, this.viewer.run.byId.get(row.id.replace(/\.answer$/, "")));
  }

  #section(section, fileName) {
    const { run, filters } = this.viewer;
    return sectionView(run, section, fileName, filters.pattern, () => this.#revealMatch());
  }

  async #raw(row) {
    const raw = await this.viewer.run.item("raw", row.index);
    if (!raw) return el(".empty", "The source has nothing more for this row.");
    const title = row.position ? "As the source wrote it, less its prompt" : "What the source had around the steps";
    return this.#section({ ...raw, title, part: "other", syntax: "json" }, `step-${row.id}`);
  }

  #missing() {
    const { run, state, link } = this.viewer;
    const have = run.steps.length ? `its steps are 1 to ${count(run.steps.length)}` : "it has no steps";
    return notice(
      "bad",
      `This run has no step ${state.step.slice(0, 60)}: ${have}. `,
      link({ step: "run" }, "Open the overview"),
    );
  }

  #selection() {
    const root = this.element.getRootNode();
    const selection = root.getSelection?.() ?? document.getSelection();
    const value = selection.toString().trim();
    const usable = value && value.length <= LONGEST_TRACE && !value.includes("\n");
    return usable && this.content.contains(selection.anchorNode) ? { value, selection } : null;
  }

  /** Shows the button under a selected value. */
  offerTrace() {
    const box = this.#selection()?.selection.getRangeAt(0).getBoundingClientRect();
    this.origin.hidden = !box;
    if (!box) return;
    const pane = this.element.getBoundingClientRect();
    this.origin.style.left = `${clamp(box.left - pane.left, 8, pane.width - this.origin.offsetWidth - 8)}px`;
    this.origin.style.top = `${clamp(box.bottom - pane.top + 6, 44, pane.height - 36)}px`;
  }

  trace() {
    const selected = this.#selection();
    if (!selected) return this.viewer.say("Select a value in the step first");
    selected.selection.removeAllRanges();
    this.viewer.filters.trace(selected.value);
  }
}
