// Decisions and their undoing: one at a time, and each with a message that says what came of it.

import { $, go, plural, recall, refresh, remember, say, send } from "./page.js";

const UNDO_DEPTH = 200;
const TRIES = 3;
const MOST_NAMED = 5;
const UNKNOWN =
  "No answer came, so this may or may not have been recorded. " +
  "Check that `cutline review` is running, then try again.";

const unanswered = new Map();
let queue = Promise.resolve();
let failures = 0;
let isUndoing = false;
let hasLeft = false;

/** Run `job` after those asked for before it, unless one of them fails. It resolves to its success. */
export function inTurn(job) {
  const before = failures;
  queue = queue.catch(reportError).then(async () => {
    if (failures !== before || hasLeft) return false;
    document.body.setAttribute("aria-busy", "true");
    const isDone = await job();
    document.body.removeAttribute("aria-busy");
    if (!isDone) failures += 1;
    return isDone;
  });
  return queue;
}

/** Go to another page. What is still asked of this one was meant for what it showed. */
export function leave(url, arrival) {
  hasLeft = true;
  go(url, arrival);
}

/** Bring the page up to date, and say something: `ifGone`, if its photo turns out to have gone. */
export async function show(message, ifGone) {
  if (await refresh()) say(message);
  else go(location.href, { ...message, ifGone });
}

/** Resolve to the server's `outcome` once that is on disk, or to `isStale`, or to an `alert`. */
async function post(path, content, refusal) {
  // Whatever got no answer is asked again under the same name, so that it is recorded once.
  const key = JSON.stringify(content);
  const request = unanswered.get(key) ?? crypto.randomUUID();
  const body = JSON.stringify({ ...content, request, since: $("#done").dataset.since });
  for (let tried = 0; tried < TRIES; tried += 1) {
    try {
      const response = await send(path, body, { signal: AbortSignal.timeout(30_000) });
      if (response.status === 500) throw new Error(response.statusText);
      const text = await response.text();
      const answer = text.startsWith("{") ? JSON.parse(text) : { error: text };
      const isInDoubt = unanswered.has(key);
      if (response.status === 403 && isInDoubt) return { alert: answer.error };
      unanswered.delete(key);
      if (response.ok) return { outcome: answer };
      if (response.status === 409) return { isStale: true, isInDoubt, first: who(answer.first) };
      return { alert: `${refusal}. ${answer.error}` };
    } catch {
      unanswered.set(key, request);
      await new Promise((resume) => setTimeout(resume, 200));
    }
  }
  return { alert: UNKNOWN };
}

/** Name the other people who decided first, if that is what changed a photo. */
const who = (first) => [...new Set(Object.values(first))].join(" and ");

function some(names) {
  const more = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** Say what a decision did, and what it left alone. */
function account(outcome, photos, { action, text, alt_text: altText, add_keywords: added = [] }) {
  const only = photos.length === 1 && outcome.photos + outcome.unchanged === 1 && photos[0].name;
  const whom = (count) => only || plural(count, "photo");
  const part = photos.every((one) => one.forAltText) ? " the alt text of" : "";
  const [done, needless] = {
    approve: [altText ? (part ? `Saved${part}` : "Saved the alt text, and approved") : `Approved${part}`, "already approved or edited"],
    edit: [`Saved the caption${altText ? " and alt text" : ""} of`, "already had that caption"],
    reject: [`Rejected${part}`, "already rejected"],
    add_keyword: [`Added “${text}” to`, `already had “${text}”`],
    remove_keyword: [`Removed “${text}” from`, `did not have “${text}”`],
  }[action];
  const summary = `${done} ${whom(outcome.photos)}${added.length ? `, with “${added.join("; ")}”` : ""}`;
  const parts = [outcome.photos ? `${summary}.` : "Nothing changed."];
  if (outcome.unchanged) {
    const verb = ["approve", "reject"].includes(action) ? (outcome.unchanged === 1 ? "was " : "were ") : "";
    parts.push(`${whom(outcome.unchanged)} ${verb}${needless}.`);
  }
  const reasons = Object.entries(outcome.skipped);
  for (const { id, name } of photos.filter(({ id }) => outcome.conflicts.includes(id))) {
    reasons.push([name, outcome.first[id] ? `${outcome.first[id]} decided first` : "changed after the page showed it"]);
  }
  for (const [reason, left] of Map.groupBy(reasons, ([, reason]) => reason)) {
    parts.push(`Left alone: ${some(left.map(([name]) => name))} (${reason}).`);
  }
  const kind = reasons.length ? "alert" : outcome.remarks.length ? "remark" : "toast";
  return { summary, message: { [kind]: [...parts, ...outcome.remarks].join(" ") } };
}

/**
 * Record a verdict on photos, each with its id, version and name. Resolve to the `outcome` and a
 * `message` for it. Without an outcome, the page has said why.
 */
export async function decide(photos, verdict) {
  const versions = Object.fromEntries(photos.map(({ id, version }) => [id, version]));
  const forAltText = photos.filter((one) => one.forAltText).map(({ id }) => id);
  const reply = await post("/decide", { photos: versions, for_alt_text: forAltText, ...verdict }, "Not saved");
  const kept = verdict.action !== "remove_keyword" && (verdict.text || verdict.alt_text || verdict.add_keywords?.length);
  const ending = kept ? " Your text is still here." : "";
  if (reply.isStale) {
    const which = photos.length === 1 ? photos[0].name : "these photos";
    const start = reply.isInDoubt ? "Your first try may have been saved" : "Not saved";
    const cause = reply.first ? `${reply.first} decided on ${which} first` : `${which} changed after the page was drawn`;
    await show({ alert: `${start}: ${cause}. Look again, then decide.${ending}` }, { alert: `${start}.` });
  } else if (reply.alert) say({ alert: reply.alert + ending });
  if (!reply.outcome) return {};
  const { summary, message } = account(reply.outcome, photos, verdict);
  const { entries, photos: count } = reply.outcome;
  if (entries.length) setSteps([...steps(), { entries, url: location.href, summary, count }]);
  return { outcome: reply.outcome, message };
}

export async function undo({ entries, photo, url = location.href, summary, count = 1 }) {
  const { outcome, isStale, first, alert } = await post("/undo", { entries, photo }, "Not undone");
  if (alert) say({ alert });
  if (alert) return false;
  setSteps(steps().filter((step) => !step.entries.every((entry) => entries.includes(entry))));
  let message = { toast: summary ? `Undone: ${summary}.` : "Undone." };
  if (isStale) message = { alert: `Not undone: ${first ? `${first} has decided on it since` : "a later change came after it"}.` };
  else if (!outcome.photos && !outcome.conflicts.length) message = { hint: "That had already been undone." };
  else if (outcome.photos < count || outcome.conflicts.length) {
    message = { alert: `Undone for ${plural(outcome.photos, "photo")} only. The rest had changed since.` };
  }
  if (url === location.href) await show(message);
  else leave(url, message);
  return !isStale;
}

const steps = () => recall("undo") ?? [];

function setSteps(all) {
  remember("undo", all.slice(-UNDO_DEPTH));
  $("#undo").disabled = !all.length;
  $("#undo").title = all.length ? `Undo: ${all.at(-1).summary}` : "";
}

// The reviewer may stay after all, when asked about a draft or by stopping the next page.
addEventListener("beforeunload", (event) => (hasLeft &&= !event.defaultPrevented));
addEventListener("keydown", (event) => (hasLeft &&= event.key !== "Escape"));

setSteps(steps());
$("#undo").onclick = async () => {
  if (isUndoing) return;
  isUndoing = true;
  await inTurn(() => steps().length && undo(steps().at(-1)));
  isUndoing = false;
};
