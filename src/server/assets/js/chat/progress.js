// Where a session stands, worked out from its frames.

export const NO_PROGRESS = {
  activity: "Working",
  /** Approvals that wait for an answer. */
  questions: 0,
  /** Commands that have ended, after each of which files and log may differ. */
  ended: 0,
  /** @type {PlanStep[]} */
  plan: [],
  /** @type {string | null} */
  sandbox: null,
  /** @type {Usage} */
  usage: { input_tokens: 0, cached_tokens: 0, output_tokens: 0, cost_usd: 0 },
  context: 0,
  window: 0,
  /** What the user has written, oldest first. @type {string[]} */
  written: [],
  /** @type {Command | null} */
  command: null,
  /** The result of `command`, if that restored files. @type {Restoration | null} */
  restoration: null,
};

/** @typedef {typeof NO_PROGRESS} Progress */

/** @type {Record<string, string | undefined>} */
const ACTIVITIES = {
  shell: "Running",
  verify: "Testing",
  undo: "Undoing",
  redo: "Redoing",
  rewind: "Rewinding",
  compact: "Compacting",
};

/** @param {Usage} sum @param {Usage} more @returns {Usage} */
const plus = (sum, more) => ({
  input_tokens: sum.input_tokens + more.input_tokens,
  cached_tokens: sum.cached_tokens + more.cached_tokens,
  output_tokens: sum.output_tokens + more.output_tokens,
  cost_usd: sum.cost_usd === null || more.cost_usd === null ? null : sum.cost_usd + more.cost_usd,
});

/** @param {Progress} now @param {Frame} frame @returns {Partial<Progress>} */
function changes(now, frame) {
  switch (frame.type) {
    case "sent": {
      const { command } = frame;
      const written = "text" in command ? [...now.written, command.text] : now.written;
      if (command.type === "interject") return { written };
      return { written, command, restoration: null, plan: [], activity: ACTIVITIES[command.type] ?? "Working" };
    }
    case "turn_started":
      return { sandbox: frame.sandbox };
    case "model":
      return { window: frame.context_window };
    case "step":
      return { activity: "Working" };
    case "reasoning":
      return { activity: "Thinking" };
    case "text":
      return { activity: "Writing" };
    case "retrying":
      return { activity: "Retrying" };
    case "usage":
      return { activity: "Working", usage: plus(now.usage, frame.request), context: frame.context_tokens };
    case "stored_turn":
      return { usage: plus(now.usage, frame.usage) };
    case "approval_wanted":
      return { questions: now.questions + 1 };
    case "approval_closed":
      return { questions: Math.max(0, now.questions - 1) };
    case "plan":
      return { plan: frame.steps };
    case "compacted":
      return { context: frame.tokens_after };
    case "restored":
      return { restoration: frame, ended: now.ended + 1 };
    case "command_failed":
    case "done":
      return { questions: 0, ended: now.ended + 1 };
    default:
      return {};
  }
}

/** The same object comes back if the frame changes nothing. @param {Progress} now @param {Frame} frame */
export function advance(now, frame) {
  const changed = changes(now, frame);
  const differs = Object.entries(changed).some(([key, value]) => now[/** @type {keyof Progress} */ (key)] !== value);
  return differs ? { ...now, ...changed } : now;
}
