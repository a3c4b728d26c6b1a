// What surrounds the message box: the activity, the plan, the model, the levels and the meters.

import { setMode } from "../actions.js";
import { chooseLevel, LEVELS } from "../settings/levels.js";
import { openSettings } from "../settings/dialog.js";
import { isBusy, level, state, watch } from "../state.js";
import { foldHeading } from "../ui/blocks.js";
import { byId, fill, h, icon } from "../ui/dom.js";
import { guarded, waiting } from "../ui/feedback.js";
import { amount, dollars } from "../ui/format.js";

/** The icon, its colour and a word. */
const STEPS = { pending: ["circle", "muted", "To do"], in_progress: ["now", "", "Now"], completed: ["check", "good", "Done"] };

/** On a smaller screen the plan starts folded. */
const roomy = matchMedia("(width > 800px) and (height > 640px)");

/** @param {PlanStep[]} plan */
function showPlan(plan) {
  const done = plan.filter(({ status }) => status === "completed").length;
  const step = (/** @type {PlanStep} */ { step: text, status }) => {
    const [symbol, tone, word] = STEPS[status];
    const look = status === "in_progress" ? "row" : "row muted";
    return h(
      "li",
      { class: look },
      icon(symbol, tone),
      h("span", { class: "unseen" }, `${word}: `),
      h("span", { class: "wrap" }, text),
    );
  };
  const panel = /** @type {HTMLDetailsElement} */ (byId("plan"));
  if (panel.hidden || done === plan.length) panel.open = done < plan.length && roomy.matches;
  panel.hidden = plan.length === 0;
  fill(
    panel,
    foldHeading(h("b", {}, "Plan"), h("span", { class: "muted grow" }, `${done} of ${plan.length} done`)),
    h("ol", { tabindex: 0 }, ...plan.map(step)),
  );
}

function showMeters() {
  const { usage, context, window: size } = state.progress;
  const branch = state.status?.git_status?.branch;
  const tokens = usage.input_tokens + usage.output_tokens;
  const used = context > 0 && size > 0 && Math.min(100, Math.round((100 * context) / size));
  fill(
    byId("meters"),
    branch && h("span", { class: "row", title: "Git branch" }, icon("branch"), h("span", { class: "clip" }, branch)),
    h("span", { class: "grow" }),
    h("span", {}, `${amount(tokens)} tokens`, Boolean(usage.cost_usd) && ` · ${dollars(usage.cost_usd ?? 0)}`),
    used !== false &&
      h(
        "label",
        { class: "row", title: `${amount(context)} of ${amount(size)} tokens` },
        h("progress", { max: 100, value: used }),
        `${used}% of context`,
      ),
  );
}

function showLevels() {
  const menu = (/** @type {string} */ text) => [h("span", { class: "clip" }, text), icon("down")];
  const planning = level("mode") === "plan";
  fill(byId("model"), ...menu(state.choice?.model?.model ?? "Choose a model"));
  fill(byId("autonomy"), ...menu(LEVELS.autonomy.options.find(([value]) => value === level("autonomy"))?.[1] ?? "Autonomy"));
  byId("plan-mode").setAttribute("aria-pressed", String(planning));
  // A session that is read-only must say so in Basic mode too.
  byId("plan-mode").classList.toggle("advanced-only", !planning);
}

export function startDock() {
  /** @type {PlanStep[]} */
  let plan = [];
  let activity = "";
  watch(["session", "progress"], () => {
    const now = isBusy() && state.progress.questions === 0 ? state.progress.activity : "";
    if (now !== activity) fill(byId("activity"), waiting(`${(activity = now)}…`));
    byId("activity").hidden = !activity;
    if (plan !== state.progress.plan) showPlan((plan = state.progress.plan));
  });
  watch(["status", "progress"], showMeters);
  watch(["choice", "status", "session", "firstMode"], showLevels);

  byId("model").addEventListener("click", () => openSettings("providers"));
  byId("autonomy").addEventListener("click", () => chooseLevel("autonomy"));
  byId("plan-mode").addEventListener(
    "click",
    guarded(() => setMode(level("mode") === "plan" ? "work" : "plan")),
  );
}
