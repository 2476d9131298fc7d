// Keeps the panel fresh. The gateway has escaped all that it sends.

const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;

const panel = /** @type {HTMLElement} */ (document.getElementById("panel"));
const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
let shown = "";

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch("panel", { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  const latest = await response.text();
  // Replacing it for nothing would undo the reader's selection.
  if (latest !== shown) panel.innerHTML = latest;
  shown = latest;
}

while (true) {
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  if (document.hidden) continue;
  stale.hidden = await refresh().then(
    () => true,
    () => false,
  );
}

export {};
