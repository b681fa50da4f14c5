// The server draws every position and judges every move. This only gathers the clicks.
const PAUSE = 900; // milliseconds in which to see a move, before an agent makes the next
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const chosen = (place) => all(`[data-${place}][aria-pressed=true]`).map((item) => item.dataset[place]);
const items = () => all("[data-hand], [data-table]");
let busy = false;

function tell(html, refused = false) {
  one("#notice").innerHTML = html;
  one("#notice").classList.toggle("refusal", refused);
}

async function send(wish, fields = {}) {
  if (busy) return;
  busy = true;
  let reply;
  try {
    const body = new URLSearchParams({ step: one("main").dataset.step, ...fields });
    reply = await (await fetch(wish, { method: "POST", body })).json();
  } catch {
    reply = { refusal: "The game doesn't answer. Is casino play still running?" };
  }
  busy = false;
  if (reply.position) {
    one("main").outerHTML = reply.position;
    begin();
  }
  if (reply.cards) {
    for (const item of items()) {
      const [first] = (item.dataset.hand ?? item.dataset.table).split(" ");
      item.setAttribute("aria-pressed", reply.cards.includes(first));
    }
    offerMoves();
  }
  if (reply.values) one("#values").replaceChildren(...reply.values.map(valueButton));
  if (reply.refusal || reply.notice) tell(reply.refusal ?? reply.notice, "refusal" in reply);
}

function move(kind, value = 0) {
  send("move", { kind, value, card: chosen("hand")[0], table: chosen("table").join(" ") });
}

function valueButton(value) {
  const button = document.createElement("button");
  button.textContent = `Build ${value}`;
  button.onclick = () => move("build", value);
  return button;
}

function offerMoves() {
  for (const button of all("[data-kind]")) {
    const fits = (button.dataset.kind === "trail") === !chosen("table").length;
    button.disabled = !chosen("hand").length || !fits;
  }
  one("#values").replaceChildren();
}

function takeTurn() {
  const prompt = one("#notice").innerHTML;
  for (const item of items()) {
    item.setAttribute("role", "button");
    item.setAttribute("tabindex", 0);
    item.setAttribute("aria-pressed", false);
    item.onclick = () => {
      const pressed = item.getAttribute("aria-pressed") === "true";
      if (item.dataset.hand) all("[data-hand]").forEach((card) => card.setAttribute("aria-pressed", false));
      item.setAttribute("aria-pressed", !pressed);
      tell(prompt);
      offerMoves();
    };
    item.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      item.onclick();
    };
  }
  for (const button of all("[data-kind]")) button.onclick = () => move(button.dataset.kind);
  one("#hint").disabled = false;
  one("#hint").onclick = () => {
    tell("Thinking…");
    send("hint");
  };
}

function begin() {
  const { state } = one("main").dataset;
  const goOn = () => state === "waiting" && setTimeout(() => send("advance"), PAUSE);
  if (state === "yours") takeTurn();
  const scoring = one("dialog");
  if (!scoring) return goOn();
  scoring.onclose = goOn;
  scoring.showModal();
}

begin();
