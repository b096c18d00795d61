// The top bar, and movement between screens without a reload: Streamlit follows the address on "popstate".
// Any link with a `data-go` attribute moves this way, and so does a click on a chart that charts.py linked.

import { link } from "steplens/pages/shared/component.js";
import { watchConnection } from "steplens/pages/shared/connection.js";
import { carrySettings, keepPolicies } from "steplens/pages/shared/settings.js";
import { watchTyping } from "steplens/pages/shared/typing.js";
import { el } from "steplens/viewer/js/elements.js";

function go(address) {
  const target = new URL(address, location.href);
  carrySettings(target);
  if (target.href !== location.href) history.pushState({}, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}

function followLink(event) {
  if (event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.defaultPrevented) return;
  const link = event.composedPath().find((node) => node.matches?.("a[data-go]"));
  if (!link) return;
  event.preventDefault();
  go(link.href);
}

function linkChart(event) {
  const chart = event.target.closest?.(".js-plotly-plot");
  if (!chart?.on) return;
  chart.openPoint ??= ({ points: [point] }) => {
    const link = point.data.meta?.link ?? chart.layout.meta?.link;
    const value = chart.layout.meta?.by === "customdata" ? point.customdata?.[0] : point.x;
    if (link && value != null) go(link + encodeURIComponent(value));
  };
  chart.removeListener("plotly_click", chart.openPoint);
  chart.on("plotly_click", chart.openPoint);
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Pages served over plain HTTP have no clipboard API.
  const field = el("textarea", { value: text });
  document.body.append(field);
  field.select();
  // Behind an open dialog the field can't be selected.
  const put = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
  document.addEventListener("copy", put, { once: true });
  document.execCommand("copy");
  field.remove();
}

function copyButton() {
  const button = el("button", { title: "Copy the address of this screen" }, "Copy link");
  button.onclick = async () => {
    await copy(location.href);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy link"), 1500);
  };
  return button;
}

const tab = ({ title, address, current }) => link("a", address, { ariaCurrent: current ? "page" : null }, title);

export default function ({ data: [data], parentElement }) {
  if (!window.steplens) {
    window.steplens = { go, copy };
    document.addEventListener("click", followLink);
    document.addEventListener("pointerover", linkChart, true);
    document.addEventListener("pointerdown", linkChart, true);
    watchTyping();
  }
  keepPolicies();
  const state = JSON.stringify(data);
  const old = parentElement.querySelector("nav");
  if (old?.dataset.state === state) return;
  const bar = el("nav", { ariaLabel: "Screens", "data-state": state }, el("b", "steplens"), data.map(tab), copyButton());
  bar.append(watchConnection());
  const focused = old?.contains(parentElement.activeElement);
  old?.remove();
  parentElement.append(bar);
  if (focused) bar.querySelector("[aria-current]")?.focus();
}
