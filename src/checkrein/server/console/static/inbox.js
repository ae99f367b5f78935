// Keeps the inbox current, and sends answers without leaving the page. No card moves or changes its size: new
// ones go to the end, and a closed one stays. Otherwise another call could slide under a tap on "Approve".
const cards = document.getElementById("cards");
const live = document.getElementById("live");
const title = document.title;
const SIGNED_OUT = "Not sent: your session has ended, or its token was revoked. ";

function say(text, lost, ...more) {
  if (live.firstChild?.textContent !== text) live.replaceChildren(text, ...more);
  live.classList.toggle("lost", lost);
}

function warn(card, ...message) {
  if (card.matches(".closed")) return;
  const status = document.getElementById(`${card.id}-status`);
  status.className = "notice deny";
  status.replaceChildren(...message);
}

// In another tab, so that this one keeps what was typed.
function signInLink() {
  return Object.assign(document.createElement("a"), { href: "/console", target: "_blank", text: "Sign in" });
}

// The controls are not `disabled`, which would take the focus from them.
function close(card) {
  card.classList.add("closed");
  for (const button of card.querySelectorAll("button")) button.setAttribute("aria-disabled", "true");
  for (const field of card.querySelectorAll("input, textarea")) field.readOnly = true;
}

// Copies the parts marked `data-live` from a newer page, keeping each element and its focus.
function refresh(parts) {
  for (const part of parts) {
    const old = document.getElementById(part.id);
    if (!old || old.isEqualNode(part)) continue;
    for (const { name, value } of part.attributes) old.setAttribute(name, value);
    old.hidden = part.hidden;
    old.replaceChildren(...part.childNodes);
    if ("closed" in part.dataset) close(old.closest("article"));
  }
}

async function request(path, options) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(10000), ...options });
  return [reply.status, new DOMParser().parseFromString(await reply.text(), "text/html")];
}

async function answer(card, form, button) {
  const fields = new URLSearchParams(new FormData(form, button));
  const editor = form.querySelector("[data-original]");
  if (editor && editor.value === editor.defaultValue) fields.delete("args");
  const [status, page] = await request(form.getAttribute("action"), { method: "POST", body: fields });
  const fresh = page.getElementById(card.id);
  if (status === 401) warn(card, SIGNED_OUT, signInLink(), ", then answer here again.");
  else if (!fresh) warn(card, page.querySelector("[role=alert]")?.textContent ?? `The server refused this (${status}).`);
  else if (fresh.matches(".closed") || !card.matches(".closed")) refresh(fresh.querySelectorAll("[data-live]"));
}

async function update() {
  const query = new URLSearchParams(cards.dataset.view);
  query.set("open", [...cards.querySelectorAll("article:not(.closed)")].map((card) => card.id).join(" "));
  query.set("room", cards.dataset.most - cards.children.length);
  const [status, page] = await request(`/console/waiting?${query}`);
  if (status === 401) return say("Session ended or token revoked. ", true, signInLink());
  const changes = page.getElementById("changes");
  if (!changes) throw new Error(`Status ${status}`);
  // A card that this page's own answer has closed meanwhile may say more.
  const parts = [...changes.querySelectorAll(":scope > [data-live]")];
  refresh(parts.filter((part) => !document.getElementById(part.id)?.closest(".closed")));
  for (const card of changes.querySelectorAll("article")) {
    if (document.getElementById(card.id)) continue;
    cards.append(card);
    document.getElementById("nothing").hidden = true;
  }
  // It changes when the person signs in again in another tab.
  for (const field of document.getElementsByName("csrf")) field.value = changes.dataset.csrf;
  const waiting = Number(changes.dataset.waiting);
  document.title = waiting ? `(${waiting}) ${title}` : title;
  say(`Live · ${waiting} waiting`, false);
}

async function watch() {
  await update().catch(() => say("Not connected. Trying again…", true));
  setTimeout(watch, document.hidden ? 10000 : 1000);
}

cards.addEventListener("submit", async (event) => {
  event.preventDefault();
  const card = event.target.closest("article");
  if (card.matches(".closed, .sending")) return;
  card.classList.add("sending");
  await answer(card, event.target, event.submitter).catch(() =>
    warn(card, "The server did not reply. If your answer reached it, this card will say so."),
  );
  card.classList.remove("sending");
});

cards.addEventListener("reset", (event) => {
  if (event.target.closest(".closed")) event.preventDefault();
});

// If the page got shorter when an editor closed, the browser might scroll.
cards.addEventListener("click", (event) => {
  if (event.target.closest("summary")) cards.style.minHeight = `${cards.getBoundingClientRect().height}px`;
});

const linked = location.hash.match(/^#(apr_\w+)$/)?.[1];
if (linked && !document.getElementById(linked)) location.replace(`/console/approvals/${linked}`);
else watch();
