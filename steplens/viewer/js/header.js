// The run's header: a line of facts, one for a score, and one of findings. `link(query, ...children)` makes a link to the timeline.

const SHOWN_FINDINGS = 3;

/** When a replay of a running agent was made, in words. */
let snapshotTime = null;

function statusBadge({ status, outcome }) {
  if (status === "running" && snapshotTime) return el("span.badge", `Was running on ${snapshotTime}`);
  return el(`span.badge.status-${status}`, outcome);
}

function scoreView({ grade, words, expected, rule }, answer) {
  const value = (name, text) => el("span.value", { title: text }, el("span.muted", `${name} `), text);
  return el(
    ".score",
    el(`span.badge.grade-${grade}`, words),
    answer && value("Answer", answer),
    expected !== null && value("Expected", expected),
    rule && el("span.rule.muted", { title: rule }, `Scored by ${rule}`),
  );
}

const lineagePiece = ({ text, href }) =>
  href ? el("a", { href: `./${href}`, "data-go": "" }, text) : el("span.muted", { title: text }, text);

function headerView(header, verdict, link) {
  const figure = (name, text, title) => el(`span.figure-${name}`, { title }, text);
  const failureFigure = (name, text, step) => figure(name, step ? link({ errors: "1", step }, text) : text);
  const { score, answer, status } = header;
  const scoredAnswer = score && status !== "crashed" && answer;
  const facts = el(
    ".headline",
    el("h1", { title: header.title }, header.title),
    el(".outcome", statusBadge(header), el("span", { title: answer }, !scoredAnswer && answer)),
    el(
      ".figures",
      figure("model", header.model, header.model),
      figure("steps", header.steps),
      figure("tokens", ...header.tokens),
      figure("cost", ...(verdict?.cost ?? ["cost …"])),
      figure("time", header.time, "Time spent in steps."),
      header.failures.map((failure, index) => failure && failureFigure(index ? "failed" : "errors", ...failure)),
    ),
  );
  const lineage = verdict?.lineage?.length && el(".lineage", verdict.lineage.map(lineagePiece));
  return [facts, score && scoreView(score, scoredAnswer), lineage, el(".findings", findingChips(header, verdict, link))];
}

function findingChips({ warnings }, verdict, link) {
  const chip = (step, name, text, title, more = "") =>
    setAttributes(link({ step }, icon(name), el("span", text)), { class: `chip chip-${name} ${more}`, title });
  const findingChip = ({ step, message, remedy, isReason }) =>
    chip(`${step ?? "run"}`, "finding", message, `${message}\n\n${remedy}`, isReason ? "reason" : "");
  const findings = verdict?.findings ?? [];
  const shown = findings.slice(0, SHOWN_FINDINGS - Math.min(warnings.length, 1));
  const all = findings.length + warnings.length;
  return [
    verdict?.isUnexplained && el("span.unexplained", "No reason for the failure was found."),
    shown.filter(({ isReason }) => isReason).map(findingChip),
    warnings.length && chip("run", "warning", warnings[0], warnings[0]),
    shown.filter(({ isReason }) => !isReason).map(findingChip),
    (all >= SHOWN_FINDINGS || warnings.length > 1) && link({ step: "run" }, `All ${all}`),
    verdict && !findings.length && el("span.muted", { title: verdict.nothingFound?.[1] }, verdict.failure ?? verdict.nothingFound[0]),
  ];
}

const failedVerdict = (error) => ({
  cost: ["cost unknown", error.message],
  findings: [],
  failure: `Findings are unavailable. ${error.message}`,
});
