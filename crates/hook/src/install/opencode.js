// anteroom's hook for opencode. `anteroom init --remove-hooks` removes this file.
// @ts-check
import { spawnSync } from "node:child_process";

const command = "COMMAND";

/** @typedef {{ tool: string, callID: string }} Call */

/** @param {{ directory: string }} project */
export const Anteroom = async ({ directory }) => {
  /** What to add to a call's result, once it has one. @type {Map<string, string>} */
  const notes = new Map();
  return {
    /** Throwing denies the call. @param {Call} call @param {{ args: unknown }} request */
    "tool.execute.before": async ({ tool, callID }, { args }) => {
      const input = JSON.stringify({ cwd: directory, tool_name: tool, tool_input: args });
      const hook = spawnSync("/bin/sh", ["-c", command], { input, encoding: "utf8", timeout: 60_000 });
      if (hook.status !== 0) throw new Error(hook.stderr || "anteroom: the hook did not run, so the call is denied.");
      const reply = JSON.parse(hook.stdout || "{}");
      if (reply.decision) throw new Error(reply.reason);
      if (reply.hookSpecificOutput) notes.set(callID, reply.hookSpecificOutput.additionalContext);
    },
    /** @param {Call} call @param {{ output: string }} result */
    "tool.execute.after": async ({ callID }, result) => {
      if (notes.has(callID)) result.output += `\n\n${notes.get(callID)}`;
      notes.delete(callID);
    },
  };
};
