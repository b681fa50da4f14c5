// The server renders every position and judges every move. This only gathers the clicks.
const PAUSE = 900; // milliseconds in which to see a move, before an agent makes the next
const DOUBLE_TAP = 600; // milliseconds for which a new score sheet ignores taps
const PATIENCE = 2500; // milliseconds after which a wait is explained
const SLOW = "Still working. The first time an agent is used, its code may take a minute or two to compile.";
const AGENT_TRIES = 3;
const main = one("main");
const items = () => all("[data-hand], [data-table]");
const isPicked = (item) => item.getAttribute("aria-pressed") === "true";
const picked = (place) => all(`[data-${place}]`).filter(isPicked).map((item) => item.dataset[place]);
const isBusy = () => main.getAttribute("aria-busy") === "true";
const mayMove = () => main.dataset.state === "yours" && !isBusy();
const hasCookie = (cookie) => document.cookie.split("; ").includes(cookie);
const sheetSeen = () => `casino-sheet-seen=${main.dataset.match}.${main.dataset.step}`;
// Each part of the page as the server last sent it.
const sent = new Map(all("[data-part]").map((part) => [part.id, part.innerHTML]));
let hint = null; // until another card is picked
let agentsTimer;
let usesKeyboard = history.state?.usesKeyboard; // kept over the reload for a new match

function tell(html, refused = false, buttons = {}) {
  one("#notice").innerHTML = html;
  one("#notice").classList.toggle("refusal", refused);
  const made = Object.entries(buttons).map(([textContent, onclick]) =>
    Object.assign(document.createElement("button"), { textContent, onclick }),
  );
  if (one("#choices").contains(document.activeElement)) one("[data-kind=build]").focus();
  one("#choices").replaceChildren(...made);
  leadTo(made[0]);
}

// On a small screen the message may lie outside the part of the page that is in view.
function revealMessage() {
  one("#message").scrollIntoView({ block: "nearest" });
}

// Moves the focus to where the game goes on, unless the person is reading something else.
function leadTo(control) {
  const isElsewhere = one("dialog[open]") || document.activeElement.closest("#log, #sheets, #earlier");
  if (usesKeyboard && !isElsewhere) control?.focus();
}

function whyNot(kind) {
  if (!picked("hand").length) return "First pick a card in your hand.";
  if (kind === "trail" && picked("table").length) return "A trail uses no table card, so let those go.";
  if (kind !== "trail" && !picked("table").length) return `A ${kind} needs table cards too, so pick some.`;
}

function offerMoves() {
  for (const button of all("[data-kind]")) enable(button, mayMove() && !whyNot(button.dataset.kind));
  for (const button of all(".onward button, #choices button, [data-review]")) enable(button, !isBusy());
  enable(one("#hint"), mayMove());
}

async function send(endpoint, fields = {}) {
  const { match, step } = main.dataset;
  main.setAttribute("aria-busy", true);
  offerMoves();
  const slowTimer = setTimeout(() => (one("#slow").textContent = SLOW), PATIENCE);
  const endTheWait = () => {
    clearTimeout(slowTimer);
    one("#slow").textContent = "";
  };
  const reply = await ask(endpoint, { match, step, ...fields }, () => {
    endTheWait();
    tell("The game doesn't answer. Trying again… Is casino play still running?", true);
  });
  endTheWait();
  main.setAttribute("aria-busy", false);
  if (reply.position) show(reply.position);
  if (reply.refusal || reply.notice) tell(reply.refusal ?? reply.notice, "refusal" in reply);
  if (reply.refusal || reply.values) revealMessage();
  offerMoves();
  return reply;
}

// Only the parts that have changed are replaced, so the rest keep their focus and their scrolling.
function show(position) {
  const next = new DOMParser().parseFromString(position, "text/html").querySelector("main");
  if (next.dataset.match !== main.dataset.match) {
    history.replaceState({ usesKeyboard }, "");
    return location.reload();
  }
  const log = one("#log");
  const fromTheEnd = log.scrollTop && log.scrollHeight - log.scrollTop;
  Object.assign(main.dataset, next.dataset);
  for (const { id, innerHTML } of next.querySelectorAll("[data-part]")) {
    if (innerHTML !== sent.get(id)) one(`#${id}`).innerHTML = innerHTML;
    sent.set(id, innerHTML);
  }
  if (fromTheEnd) log.scrollTop = log.scrollHeight - fromTheEnd;
  begin();
}

function begin() {
  hint = null;
  tell(sent.get("notice"));
  for (const item of main.dataset.state === "yours" ? items() : []) makePickable(item);
  offerMoves();
  if (!hasCookie(sheetSeen())) openSheet(one("#scoring"));
  goOn();
}

function openSheet(sheet) {
  if (!sheet) return;
  // Without a path, the cookie belongs to this page's address alone.
  const seen = sheetSeen();
  sheet.onclose = () => (document.cookie = `${seen}; samesite=strict`);
  // The sheet opens under the finger that made the last move, whose second tap must press nothing.
  sheet.classList.add("settling");
  setTimeout(() => sheet.classList.remove("settling"), DOUBLE_TAP);
  sheet.showModal();
}

function goOn() {
  clearTimeout(agentsTimer);
  if (main.dataset.state === "waiting") agentsTimer = setTimeout(advance, PAUSE);
  else leadTo(one("#onward button") ?? one("[data-hand]"));
}

async function advance(tries = 1) {
  if (one("dialog[open]") || isBusy()) return;
  const { refusal } = await send("advance");
  if (!refusal) return;
  if (tries < AGENT_TRIES) agentsTimer = setTimeout(() => advance(tries + 1), PAUSE);
  else tell(refusal, true, { "Ask it again": () => advance() });
}

function makePickable(item) {
  item.setAttribute("role", "button");
  item.setAttribute("tabindex", 0);
  item.setAttribute("aria-pressed", false);
  item.onclick = () => {
    if (!mayMove()) return;
    const wasPicked = isPicked(item);
    for (const card of item.dataset.hand ? all("[data-hand]") : []) card.setAttribute("aria-pressed", false);
    item.setAttribute("aria-pressed", !wasPicked);
    hint = null;
    tell(sent.get("notice"));
    offerMoves();
  };
  item.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    item.onclick();
  };
}

async function move(kind, value = hint?.kind === kind ? hint.value : 0) {
  if (!mayMove()) return;
  if (whyNot(kind)) return tell(whyNot(kind));
  const reply = await send("move", { kind, value, card: picked("hand")[0], table: picked("table").join(" ") });
  const builds = reply.values?.map((other) => [`Build ${other}`, () => move("build", other)]);
  if (builds) tell(reply.notice, false, Object.fromEntries(builds));
}

async function askForHint() {
  if (!mayMove()) return;
  tell("The coach is thinking…");
  const reply = await send("hint");
  if (!reply.cards) return;
  hint = reply;
  for (const item of items()) {
    const [first] = (item.dataset.hand ?? item.dataset.table).split(" ");
    item.setAttribute("aria-pressed", hint.cards.includes(first));
  }
  offerMoves();
  leadTo(one(`[data-kind=${hint.kind}]`));
}

async function review(number) {
  tell("Starting the review…");
  revealMessage();
  let reply;
  while ((reply = await send("review", { number })).progress) tell(reply.progress);
  goOn(); // an agent in the match in play has been waiting
  if (!reply.page) return;
  tell(sent.get("notice"));
  location.assign(reply.page);
}

// A cookie, unlike local storage, outlasts the change of port from one casino play to the next.
function teachUnlessSeen() {
  const seen = `casino-rules-seen=${one("#lesson").dataset.rules}`;
  if (!hasCookie(seen)) one("#lesson").showModal();
  document.cookie = `${seen}; path=/; max-age=31536000; samesite=strict`;
}

for (const button of all("[data-kind]")) button.onclick = () => move(button.dataset.kind);
one("#hint").onclick = askForHint;
one("#earlier").onclick = ({ target }) => {
  if (target.dataset.review && !isBusy()) review(target.dataset.review);
};
main.onchange = ({ target }) => all(".onward select").forEach((select) => (select.value = target.value));
main.onsubmit = (event) => {
  if (!event.target.matches(".onward")) return;
  event.preventDefault();
  if (isBusy()) return;
  one("#scoring").close();
  if (event.submitter.value === "review") return review(main.dataset.match);
  tell("Shuffling…");
  send("again", { opponent: event.target.opponent.value });
};
addEventListener("close", goOn, true);
addEventListener("keydown", () => (usesKeyboard = true), true);
addEventListener("pointerdown", () => (usesKeyboard = false), true);
begin();
teachUnlessSeen();
