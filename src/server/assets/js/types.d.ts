// What the page reads of the server's JSON. /api/openapi.json describes all of it.

type View = "chat" | "changes" | "evidence";
type CallStatus = "ok" | "error" | "rejected" | "cancelled" | "timeout" | "interrupted";
type OnConflict = "keep" | "force";
type Answer = { answer: "yes"; scope: "once" | "session" | "always" } | { answer: "use_fix" } | { answer: "no"; reason?: string };
type AttachedImage = { media_type: string; data: string };
type Usage = { input_tokens: number; cached_tokens: number; output_tokens: number; cost_usd: number | null };
type ModelInfo = { provider: string; model: string; local: boolean; context_window: number };
type PlanStep = { step: string; status: "pending" | "in_progress" | "completed" };
type Review = { verdict: "APPROVE" | "REJECT" | "MODIFY"; rationale: string; suggested_args: unknown; risk: string };

type Command =
  | { type: "prompt"; text: string; images?: AttachedImage[]; test?: string | null }
  | { type: "interject"; text: string; image?: AttachedImage | null }
  | { type: "shell"; command: string }
  | { type: "verify"; test?: string }
  | ({ type: "answer"; id: number } & Answer)
  | { type: "configure"; mode: string }
  | { type: "undo" | "redo"; on_conflict: OnConflict }
  | { type: "rewind"; turn: number; on_conflict: OnConflict }
  | { type: "cancel" | "compact" };

type Session = { id: string; title: string; read_only: boolean; busy: boolean; autonomy: string; mode: string; guardian: string };
type ListedSession = { id: string; title: string; updated_at: string; busy: boolean; read_only: boolean };

type Approval = {
  id: number;
  call_id: string;
  tool: string;
  summary: string;
  reason: string;
  remember: string | null;
  guardian: Review | null;
  html?: string;
};

type CallEnd = { status: CallStatus; result?: string; duration_ms?: number; html?: string };

type Restoration = {
  changes: { path: string; kind: "created" | "modified" | "deleted" }[];
  left_alone: { path: string; reason: string }[];
  notes: string[];
};

type TurnReport = {
  status: "success" | "failed" | "error";
  error: string | null;
  duration_sec: number;
  tokens: number;
  cost_usd: number | null;
  verification: { status: "not_requested" | "ran" | "passed" | "failed" | "unknown" };
  verdict?: { reason: string; tests: object | null; test_changes_allowed: boolean };
  metadata: { stop_reason: string; changed_files: string[] };
};

/** One message of a session's stream. */
type Frame =
  | ({ type: "session" } & Session)
  | { type: "ready" | "step" | "text_was_reasoning" | "verdict_stale" }
  | { type: "sent"; command: Command }
  | { type: "turn_started"; sandbox: string }
  | ({ type: "model" } & ModelInfo)
  | { type: "text"; html: string }
  | { type: "reasoning"; delta: string }
  | { type: "retrying"; attempt: number; delay_ms: number; reason: string }
  | { type: "usage"; request: Usage; context_tokens: number }
  | { type: "tool_started"; call_id: string; tool: string; summary: string }
  | { type: "tool_output"; call_id: string; text: string }
  | ({ type: "tool_finished"; call_id: string } & CallEnd)
  | ({ type: "subagent"; agent: number; tool: string; summary: string } & CallEnd)
  | { type: "guardian"; review: Review }
  | ({ type: "approval_wanted" } & Approval)
  | { type: "approval_closed"; id: number }
  | { type: "connection"; host: string; port: number; outcome: string }
  | { type: "plan"; steps: PlanStep[] }
  | { type: "compacted"; tokens_before: number; tokens_after: number }
  | ({ type: "restored" } & Restoration)
  | { type: "notice"; severity: "info" | "warning"; text: string }
  | { type: "command_failed"; message: string }
  | { type: "done"; report: TurnReport }
  | { type: "stored_turn"; status: string; usage: Usage };

type Status = {
  version: string;
  project: string;
  git_status: { branch: string } | null;
  autonomy: string;
  mode: string;
  guardian: string;
  sandbox_mode: string;
  data_dir: string;
  config_error: string | null;
};

type Provider = {
  id: string;
  label: string;
  local: boolean;
  needs_key: boolean;
  key_source: "config" | "command" | "environment" | null;
  key_variable: string | null;
  api_base: string | null;
  default_api_base: string | null;
  model: string | null;
  default_model: string | null;
};

type ListedModel = { id: string; context_window: number | null; price: { input: number; output: number } | null };
type LocalServer = { provider: string; url: string; models: ListedModel[] };
type SavedPrompt = { name: string; description: string; source: string; text: string | null; error: string | null };
type Signature = { state: "verified" | "broken" | "empty"; records: number; fingerprint: string | null; message: string | null };

type Changes = {
  files: { path: string; added: number; removed: number; html: string }[];
  notes: string[];
  diff: string;
  turns: { turn: number; title: string }[];
};

type Evidence = {
  signature: Signature;
  timeline: { time: string; kind: string; summary: string }[];
  tests: { time: string; command: string; passed: boolean; exit_code: number | null; output: string }[];
  hosts: {
    host: string;
    cause: string;
    allowed: number;
    refused: number;
    failed: number;
    bytes_sent: number;
    bytes_received: number;
  }[];
};

interface Window {
  __TERA_PILOT_TOKEN?: string;
}
