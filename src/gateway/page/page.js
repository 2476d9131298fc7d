// Keeps the panel fresh, and a verdict beside only the text that it is about. The gateway has escaped all that it sends.

const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;
const UNAUTHORIZED = 401;

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const panel = element("panel");
let shown = "";

element("receipt").addEventListener("input", () => document.getElementById("verdict")?.remove());

/** @returns {Promise<"current" | "locked" | "stale">} */
async function refresh() {
  const response = await fetch("panel", { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) return response.status === UNAUTHORIZED ? "locked" : "stale";
  const latest = await response.text();
  // Replacing it for nothing would undo the reader's selection.
  if (latest !== shown) panel.innerHTML = latest;
  shown = latest;
  return "current";
}

while (true) {
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  if (document.hidden) continue;
  const state = await refresh().catch(() => "stale");
  element("stale").hidden = state !== "stale";
  element("locked").hidden = state !== "locked";
  panel.classList.toggle("outdated", state !== "current");
}

export {};
