// Moves to another screen when Python asks: see frame.go.
export default function ({ data: [data] }) {
  if (window.steplensLastMove === data.move) return;
  window.steplensLastMove = data.move;
  history[data.replace ? "replaceState" : "pushState"]({}, "", `./${data.address}`);
  dispatchEvent(new PopStateEvent("popstate"));
}
