// The viewer in the dashboard. It may start before Streamlit has (see first_paint.py), which then takes it over.

/** The one timeline of this page: {run, viewer, cover}. */
let current = null;
/** Streamlit keeps its own copy of the query, and learns of ours only from a "popstate". */
let streamlitIsBehind = false;

const openRun = () => (location.pathname.endsWith("/timeline") ? new URLSearchParams(location.search).get("run") : null);

function openTimeline(run, opening, parent) {
  closeTimeline();
  const address = Object.assign(new Address("search"), { onwrite: () => (streamlitIsBehind = true) });
  current = { run, viewer: new Viewer(serverSource(run), address, opening) };
  parent.append(current.viewer.host);
  current.viewer.start();
}

function closeTimeline() {
  current?.viewer.stop();
  current?.viewer.host.remove();
  current?.cover?.remove();
  current = null;
}

function firstPaint(cover, run, opening) {
  const theme = remembered(`stActiveTheme-${location.pathname}-v2`);
  cover.style.colorScheme = { '"Light"': "light", '"Dark"': "dark" }[theme] ?? "light dark";
  openTimeline(run, opening, cover);
  current.cover = cover;
}

async function mountTimeline(parent, run) {
  if (run !== openRun() || (current?.run === run && current.viewer.host.parentNode === parent)) return;
  if (current?.run === run) {
    current.viewer.moveTo(parent);
    return current.cover?.remove();
  }
  const opening = await serverSource(run).opening(new Address("search").read().step).catch((error) => error);
  if (run !== openRun() || current?.run === run || !parent.isConnected) return;
  parent.querySelector(".steplens-failure")?.remove();
  if (opening instanceof Error) parent.append(el("p.steplens-failure", { role: "alert" }, opening.message));
  else openTimeline(run, opening, parent);
}

const verdicts = new Map();

async function mountHeader(parent, { run, revision, header }) {
  const key = `${run} ${revision}`;
  const old = parent.querySelector(".steplens-header");
  if (old?.dataset.key === key) return;
  const source = serverSource(run);
  const { host, frame } = styledHost("steplens-header");
  const link = (query, ...children) => source.link("timeline", query, children);
  const draw = () => fill(frame, el("header.header", headerView(header, verdicts.get(key), link)));
  host.dataset.key = key;
  old?.remove();
  parent.append(host);
  draw();
  if (verdicts.has(key)) return;
  const verdict = await source.part("verdict").catch(failedVerdict);
  verdicts.clear();
  verdicts.set(key, verdict);
  draw();
  if (verdict.failure) verdicts.clear();
}

addEventListener("popstate", (event) => {
  streamlitIsBehind = false;
  if (!current || event.state === "steplens") return;
  if (current.run === openRun()) current.viewer.followAddress();
  else closeTimeline();
});

/** Telling Streamlit costs a rerun, so it waits until the reader turns to something outside the viewer. */
function catchUp(event) {
  if (!streamlitIsBehind || !current || event.composedPath().includes(current.viewer.host)) return;
  dispatchEvent(new PopStateEvent("popstate", { state: "steplens" }));
}
addEventListener("pointerdown", catchUp, true);
addEventListener("focusin", catchUp, true);

const EXPORTS = {
  firstPaint,
  mount: ({ parentElement, data }) => void (data.header ? mountHeader(parentElement, data) : mountTimeline(parentElement, data.run)),
};
