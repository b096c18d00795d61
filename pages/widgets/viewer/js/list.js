// One line a row. Only the lines on screen exist, so the length of the run doesn't matter.

const ROW_HEIGHT = 24;
const SPARE_ROWS = 8;
const MARK_NAMES = { image: "Has images", pruned: "Pruned later", finding: "Has a finding", note: "Has notes" };

class List {
  /** The rows that pass the filters and aren't folded away. */
  shown = [];
  #drawn = new Map();
  #folded = new Set();
  #timer;

  constructor(viewer) {
    this.viewer = viewer;
    this.lines = el(".lines");
    this.turn = el(".turn", { "aria-hidden": true });
    this.empty = el(".empty");
    const onscroll = () => this.#draw();
    this.scroller = el(".list", { role: "listbox", tabindex: 0, "aria-label": "Steps", onscroll }, this.lines);
    this.element = el(".listing", this.scroller, this.turn, this.empty);
    new ResizeObserver(onscroll).observe(this.scroller);
  }

  refresh() {
    const { run, filters } = this.viewer;
    const keep = filters.active ? (row) => filters.passes(row) : (row) => !this.#foldsOver(row).length;
    this.shown = run.rows.filter(keep);
    this.lines.style.height = `${this.shown.length * ROW_HEIGHT}px`;
    fill(this.empty, this.shown.length ? "" : "No step matches.");
    for (const line of this.#drawn.values()) line.remove();
    this.#drawn.clear();
    this.#draw();
  }

  /** The place in `shown` of a row, or of the first one after it. */
  placeOf(row) {
    let [low, high] = [0, this.shown.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.shown[middle].index < row.index) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The row that is shown `by` lines from the selected one, which may itself be filtered out. */
  neighbour(by) {
    const { row } = this.viewer;
    if (!row) return this.shown[0];
    const place = this.placeOf(row);
    return this.shown[place + by - (by > 0 && this.shown[place] !== row)];
  }

  /** Bring the selected row into view: to the middle if it was far away. */
  reveal() {
    const { row } = this.viewer;
    const folds = row ? this.#foldsOver(row) : [];
    for (const agent of folds) this.#folded.delete(agent);
    if (folds.length) this.refresh();
    if (row) {
      const [top, { scrollTop, clientHeight }] = [this.placeOf(row) * ROW_HEIGHT, this.scroller];
      const nearest = clamp(scrollTop, top + 2 * ROW_HEIGHT - clientHeight, top - ROW_HEIGHT);
      const far = Math.abs(nearest - scrollTop) > 3 * ROW_HEIGHT;
      const middle = top - Math.floor(clientHeight / 2 / ROW_HEIGHT) * ROW_HEIGHT;
      if (nearest !== scrollTop) this.scroller.scrollTop = far ? middle : nearest;
    }
    this.#draw();
  }

  /** Fold or unfold the sub-agent that a row belongs to. */
  fold(row) {
    if (!row?.depth) return;
    if (!this.#folded.delete(row.agent)) this.#folded.add(row.agent);
    this.refresh();
    this.viewer.open(this.viewer.run.byId.get(row.agent));
  }

  #foldsOver(row) {
    return row.depth ? [...this.#folded].filter((agent) => row.id.startsWith(`${agent}.`)) : [];
  }

  #draw() {
    const { scrollTop, clientHeight } = this.scroller;
    const { row: selected, run } = this.viewer;
    const top = Math.floor(scrollTop / ROW_HEIGHT);
    const first = Math.max(0, top - SPARE_ROWS);
    const rows = this.shown.slice(first, top + Math.ceil(clientHeight / ROW_HEIGHT) + SPARE_ROWS);
    for (const [row, line] of this.#drawn) if (!rows.includes(row)) line.remove(), this.#drawn.delete(row);
    let previous;
    rows.forEach((row, offset) => {
      if (!this.#drawn.has(row)) {
        this.#drawn.set(row, this.#line(row, first + offset));
        previous ? previous.after(this.#drawn.get(row)) : this.lines.prepend(this.#drawn.get(row));
      }
      previous = this.#drawn.get(row);
      if (previous.ariaSelected !== `${row === selected}`) previous.ariaSelected = row === selected;
    });
    setAttributes(this.scroller, { "aria-activedescendant": this.#drawn.get(selected)?.id });
    this.#showTurn(scrollTop > 0 && run.turns > 1 && !this.viewer.filters.active && this.shown[top]?.turn);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => run.prefetch(rows), 40);
  }

  /** The heading of the turn that is at the top stays there. */
  #showTurn(turn) {
    this.turn.hidden = !turn;
    if (!turn || this.turn.dataset.turn === `${turn}`) return;
    const task = this.viewer.run.rows.find((row) => row.turn === turn && row.kind === "task" && !row.depth);
    fill(this.turn, el("span.tag", `Turn ${turn}`), el("span.gist", task?.gist)).dataset.turn = turn;
    this.turn.onclick = () => task && this.viewer.open(task);
  }

  #line(row, place) {
    const { viewer } = this;
    const hit = viewer.filters.hits?.get(row.id);
    const marks = [...row.marks, viewer.findingsOf(row).length && "finding", viewer.notes.of(row).length && "note"];
    const opensTurn = row.kind === "task" && !row.depth;
    const gist = hit ? painted(hit.excerpt, findMatches(hit.excerpt, viewer.filters.pattern)) : row.gist;
    const line = el(
      `.row.kind-${row.kind}.${isError(row) ? "failed" : ""}.${opensTurn ? "opens-turn" : ""}`,
      { id: `row-${row.id}`, "data-step": row.id, role: "option", title: row.gist, onclick: () => viewer.open(row) },
      el("span.position", !row.depth && row.position && row.id),
      Array.from({ length: row.depth }, () => el("span.indent")),
      this.#bullet(row),
      row.depth && row.position && el("small", `${row.position}`),
      opensTurn && viewer.run.turns > 1 && el("span.tag", `Turn ${row.turn}`),
      el("span.gist", gist),
      marks.map((mark) => MARK_NAMES[mark] && icon(mark, MARK_NAMES[mark])),
      hit && el("span.amount", { title: plural(hit.matches, "match", "matches") }, `×${compact(hit.matches)}`),
      !hit && row.tokens !== null && el("span.amount", { title: `${count(row.tokens)} input tokens` }, compact(row.tokens)),
    );
    line.style.top = `${place * ROW_HEIGHT}px`;
    return setAttributes(line, { "aria-posinset": place + 1, "aria-setsize": this.shown.length });
  }

  #bullet(row) {
    if (isError(row)) return icon("error", "Error");
    if (row.kind === "run" && row.depth) {
      const folded = this.#folded.has(row.id);
      const onclick = (event) => (event.stopPropagation(), this.fold(row));
      return el("span.fold", { onclick }, folded ? icon("next", "Unfold") : icon("down", "Fold"));
    }
    return row.kind in ICONS ? icon(row.kind) : el("span.dot", { title: capital(row.kind) });
  }
}
