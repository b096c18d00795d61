// The Share dialog. A file or link is made from the very preview on screen: the server knows it by its ticket.

import { keptPolicies } from "steplens/pages/shared/settings.js";

const DIALOG = `
<button class="primary" id="open">Share</button>
<dialog aria-labelledby="title">
  <header><h2 id="title">Share this run</h2><button id="close">Close</button></header>
  <div class="columns">
    <div class="stack">
      <h3>What they will see</h3>
      <p class="muted" id="contents"></p>
      <label class="field" id="policy-field"><small>Pruning policies to compare, one a line</small>
        <textarea id="policies" rows="2" spellcheck="false" placeholder="None. For example: mask:keep=2"></textarea></label>
      <label class="line"><input type="checkbox" id="redact" checked>Hide keys, passwords, e-mail addresses and home folders</label>
      <label class="field"><small>Also hide these texts, one a line</small>
        <textarea id="patterns" rows="2" spellcheck="false" placeholder="For example, a customer's name"></textarea></label>
      <label class="line"><input type="checkbox" id="regex"><small>Read them as regular expressions</small></label>
      <p class="notice" role="alert" id="fault" hidden></p>
      <div class="stack" id="preview" aria-live="polite"></div>
    </div>
    <div class="stack">
      <section>
        <div class="line"><h3>A file</h3><button class="primary" id="file">Download replay</button></div>
        <p class="muted">Anyone who has the file can open it, with no network and nothing installed. You can't take it back.</p>
      </section>
      <section>
        <div class="line"><h3>A link</h3>
          <select id="days" aria-label="Expiry">
            <option value="1">For a day</option><option value="7">For a week</option>
            <option value="30" selected>For 30 days</option><option value="">Until revoked</option>
          </select>
          <button class="primary" id="link">Create link</button></div>
        <p class="muted" id="link-audience"></p>
        <div class="line" id="made" hidden><input type="text" class="address" aria-label="Share link" readonly></div>
        <div class="stack" id="links"></div>
      </section>
      <section id="team"></section>
    </div>
  </div>
</dialog>`;

const PATTERNS_KEY = "steplens.hide";
const ENTRIES_KEY = "steplens.share";

/** A page framed in a notebook may be denied storage. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

const lines = (field) => field.value.split("\n").filter((line) => line.trim());
const day = (time, more) => new Date(time * 1000).toLocaleString(undefined, { month: "short", day: "numeric", ...more });
const moment = (time) => day(time, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const notice = (text) => h("p.notice", {}, text);

function table(className, rows) {
  const row = (cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)));
  return h("div.scroll", {}, h(`table.${className}`, {}, rows.map(row)));
}

async function call(method, path, body) {
  const response = await fetch(`api/share/${path}`, { method, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server can't be reached.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw Object.assign(new Error(answer.error ?? `The server answered ${response.status}.`), { status: response.status });
}

function matchNodes(patterns, matches) {
  return patterns.map((pattern, at) =>
    h(matches[at] ? "small" : "p.notice", {}, h("code", {}, pattern), matches[at] ? ` matched ${plural(matches[at], "time")}.` : " matched nothing."),
  );
}

function leftNodes({ left, leftCount }, hide) {
  const rows = left.map(({ value, why }) => [
    h("code", { title: value }, value),
    h("span.muted", { title: why }, why),
    h("button.quiet", { onclick: () => hide(value), "aria-label": `Hide ${value}` }, "Hide"),
  ]);
  const rest = leftCount > left.length ? `; these are the likeliest ${left.length}` : "";
  return leftCount ? [h("h3", {}, `${plural(leftCount, "value")} left in, for you to check${rest}`), table("left", rows)] : [];
}

function previewNodes(seen, { redact, patterns }, hide) {
  const { hidden, count, images } = seen;
  if (!redact) return [notice("Nothing will be hidden. Any secret in the run, its prompts or its notes goes with it.")];
  const rows = hidden.map(({ placeholder, value, step }) => [
    h("code", {}, placeholder),
    h("code", { title: value }, value),
    step && `Step ${step}`,
  ]);
  const rest = count > hidden.length ? `; these are the first ${hidden.length}` : "";
  const found = count ? `${plural(count, "value")} will be hidden${rest}` : "No secret was recognised";
  return [
    ...matchNodes(patterns, seen.matches),
    h("h3", {}, found),
    h("small", {}, seen.coverage),
    count > 0 && table("hidden", rows),
    ...leftNodes(seen, hide),
    images > 0 && notice(`Images are not inspected. Look at the run's ${plural(images, "image")} before you share it.`),
    h("small", {}, "Add names and unusual secrets above. What is stored stays whole."),
  ];
}

class Share {
  constructor(holder) {
    holder.innerHTML = DIALOG;
    this.part = Object.fromEntries([...holder.querySelectorAll("[id]")].map((node) => [node.id, node]));
    this.dialog = holder.querySelector("dialog");
    const { open, close, file, link, redact, regex, days, patterns, policies } = this.part;
    open.onclick = () => this.open();
    close.onclick = () => this.dialog.close();
    file.onclick = () => this.make(() => this.download());
    link.onclick = () => this.make(() => this.createLink());
    redact.onchange = regex.onchange = () => this.preview();
    days.onchange = () => this.changed();
    patterns.oninput = policies.oninput = () => this.preview(400);
    this.dialog.onmousedown = (event) => event.target === this.dialog && this.dialog.close();
    this.dialog.onkeydown = (event) => event.stopPropagation(); // The timeline has keys of its own.
  }

  get root() {
    return this.server.publicUrl ? `${this.server.publicUrl}/` : new URL("./", location.href).href;
  }

  get isLocal() {
    return !this.server.publicUrl && /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);
  }

  open() {
    const { patterns, policies, redact, regex, days, preview, contents } = this.part;
    const query = new URLSearchParams(location.search);
    this.screen = location.pathname.split("/").pop();
    this.step = query.get("step");
    patterns.value = storage()?.getItem(PATTERNS_KEY) ?? patterns.value;
    const kept = JSON.parse(storage()?.getItem(ENTRIES_KEY) ?? "null") ?? this.entries;
    regex.checked = kept?.regex ?? Boolean(patterns.value); // What release 0.1 kept were regular expressions.
    days.value = kept?.days ?? days.value;
    policies.value = kept?.typedFor === this.typedFor ? kept.policies : this.chosenPolicies.join("\n");
    redact.checked = true;
    this.part.title.textContent = this.server.run ? "Share this run" : "Share this report";
    this.part.file.textContent = this.server.run ? "Download replay" : "Download report";
    this.part["policy-field"].hidden = this.part.team.hidden = !this.server.run;
    contents.textContent = "";
    preview.replaceChildren(h("small", {}, "Looking for secrets…"));
    this.showAudiences();
    this.dialog.showModal();
    this.preview();
    this.attempt(() => this.listLinks());
  }

  showAudiences() {
    const { isLocal, root, server } = this;
    this.part["link-audience"].textContent = isLocal
      ? "Only someone on this computer can open it, because this address is local. For others, send the file or use a team server."
      : server.protected
        ? `Anyone who has the link and can reach ${new URL(root).host} can open it, with no account. It gives access to nothing else.`
        : `Anyone who can reach ${new URL(root).host} can open it, and every other run too: this server has no sign-in.`;
    const command = server.push;
    const button = isLocal
      ? copyButton(command, "Copy command")
      : copyButton(root + this.screen + location.search, "Copy link to this screen");
    const audience = isLocal
      ? "Whoever can sign in to your team's server sees the whole run there, unredacted."
      : `${server.protected ? "Whoever can sign in to" : "Anyone who can reach"} this server sees the whole run, unredacted and live, and every other run.`;
    fill(
      this.part.team,
      h("div.line", {}, h("h3", {}, isLocal ? "A team server" : "This team server"), button),
      h("p.muted", {}, audience),
      isLocal && h("code", {}, command),
    );
  }

  get chosenPolicies() {
    return this.screen === "pruning" ? this.server.policies : keptPolicies(this.server.run);
  }

  /** Typed policies hold until another run is open, or other policies are chosen on the page. */
  get typedFor() {
    return JSON.stringify([this.server.run, this.chosenPolicies]);
  }

  /** Keeps what was entered, and withdraws a link that other settings made. */
  changed() {
    const { patterns, policies, regex, days, made, file } = this.part;
    this.entries = { regex: regex.checked, days: days.value, policies: policies.value, typedFor: this.typedFor };
    storage()?.setItem(PATTERNS_KEY, patterns.value);
    storage()?.setItem(ENTRIES_KEY, JSON.stringify(this.entries));
    made.hidden = true;
    this.ready(!file.disabled);
  }

  hide(value) {
    const { patterns, regex } = this.part;
    patterns.value = [...lines(patterns), regex.checked ? value.replace(/[^\p{L}\p{N}]/gu, "\\$&") : value].join("\n");
    this.preview();
  }

  ready(isReady) {
    this.part.file.disabled = !isReady;
    this.part.link.disabled = !isReady || !this.part.made.hidden;
    this.part.preview.ariaBusy = !isReady;
  }

  async attempt(action) {
    try {
      await action();
    } catch (error) {
      if (error.status === 409) await this.look(this.request);
      Object.assign(this.part.fault, { hidden: false, textContent: error.message });
    }
  }

  preview(delay = 0) {
    const { redact, regex, patterns, policies, fault } = this.part;
    this.changed();
    patterns.disabled = regex.disabled = !redact.checked;
    fault.hidden = true;
    this.ready(false);
    const request = (this.request = {
      run: this.server.run,
      redact: redact.checked,
      patterns: lines(patterns),
      literal: !regex.checked,
      policies: lines(policies),
      query: location.search,
      offset: 60 * new Date().getTimezoneOffset(),
    });
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.attempt(() => this.look(request)), delay);
  }

  async look(request) {
    let seen;
    try {
      seen = await (await call("POST", "preview", request)).json();
    } catch (error) {
      if (request !== this.request) return;
      this.part.preview.replaceChildren();
      throw error;
    }
    if (request !== this.request) return;
    this.ticket = seen.ticket;
    const notes = seen.notes ? ` and ${plural(seen.notes, "note")}` : "";
    const isReplayed = ["timeline", "tokens", "code", request.policies.length && "pruning"].includes(this.screen);
    const opens = isReplayed ? " It opens where you are now." : " It opens at the timeline.";
    this.part.contents.textContent = seen.runs
      ? `The report on ${plural(seen.runs, "run")}, as of now: its figures, error messages, some tasks' titles, an example of each reason, and any model's answers. The runs are not in it.`
      : `A read-only replay of ${plural(seen.steps, "step")}${notes}, as of now.${opens} Later steps and notes are not added.`;
    fill(this.part.preview, previewNodes(seen, request, (value) => this.hide(value)));
    this.ready(true);
  }

  async make(action) {
    const { request } = this;
    this.part.fault.hidden = true;
    this.ready(false);
    await this.attempt(action);
    if (request === this.request) this.ready(true);
  }

  get order() {
    return { ...this.request, ticket: this.ticket, step: this.step, screen: this.screen };
  }

  async download() {
    const href = URL.createObjectURL(await (await call("POST", "file", this.order)).blob());
    h("a", { href, download: this.server.run ? `replay-${this.server.run}.html` : "report.html" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  async createLink() {
    const { made, days } = this.part;
    const { entries } = this;
    const { address } = await (await call("POST", "links", { ...this.order, days: Number(days.value) || null })).json();
    if (entries !== this.entries) return this.listLinks();
    const field = Object.assign(made.firstElementChild, { value: this.root + address });
    made.replaceChildren(field, copyButton(field.value));
    made.hidden = false;
    field.focus();
    field.select();
    field.scrollLeft = 0;
    await this.listLinks();
  }

  async listLinks() {
    const links = await (await call("GET", "links")).json();
    const isOurs = (link) => (this.server.run ? !link.report && link.run === this.server.run.split(".")[0] : link.report);
    const [ours, others] = [links.filter(isOurs), links.filter((link) => !isOurs(link))];
    const list = (some) => table("links", some.map((link) => this.linkRow(link, !isOurs(link))));
    const summary = h("summary.muted", {}, plural(others.length, "other link"));
    const open = Boolean(this.part.links.querySelector("details[open]"));
    fill(this.part.links, ours.length > 0 && list(ours), others.length > 0 && h("details", { open }, summary, list(others)));
    this.part.links.hidden = !links.length;
  }

  linkRow({ token, address, title, created, expires, step, redacted, author }, named) {
    const href = this.root + address;
    const words = [named ? title : moment(created), step && `step ${step}`, !redacted && "unredacted", author && `by ${author}`].filter(Boolean).join(" · ");
    const revoke = h("button.quiet", {}, "Revoke");
    revoke.onclick = () =>
      this.attempt(async () => {
        await call("DELETE", `links/${token}`);
        if (this.part.made.firstElementChild.value === href) this.changed();
        await this.listLinks();
      });
    return [
      h("a", { href, target: "_blank", title: words }, words),
      expires ? `Ends ${day(expires)}` : "Until revoked",
      h("span", {}, Object.assign(copyButton(href), { className: "quiet" }), revoke),
    ];
  }
}

export default mounted((root) => {
  const share = new Share(root);
  return (server) => {
    if (share.server?.run !== server.run) share.dialog.close();
    share.server = server;
  };
});
