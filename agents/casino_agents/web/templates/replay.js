// Each position is a <template>. The address's #number names the move in view.
const one = (selector) => document.querySelector(selector);
const frames = document.querySelectorAll("template");
const moves = one(".moves");
const last = frames.length - 1;
let step = 0;

function show(wanted) {
  step = Math.max(0, Math.min(last, wanted));
  const [picture, message] = frames[step].content.cloneNode(true).children;
  one("#board").replaceChildren(picture);
  one("#message").replaceChildren(message);
  one("#step").value = step;
  one("#first").disabled = one("#back").disabled = step === 0;
  one("#next").disabled = one("#last").disabled = step === last;
  one("[aria-current]")?.removeAttribute("aria-current");
  moves.children[step]?.setAttribute("aria-current", "step");
  moves.scrollTop = (moves.children[step]?.offsetTop ?? moves.scrollHeight) - moves.clientHeight / 2;
  for (const sheet of document.querySelectorAll("[data-round]")) {
    sheet.hidden = Number(sheet.dataset.round) > Number(frames[step].dataset.rounds);
  }
  history.replaceState(null, "", `#${step + 1}`);
}

const steps = { first: () => 0, back: () => step - 1, next: () => step + 1, last: () => last };
const keys = { Home: "first", ArrowLeft: "back", ArrowRight: "next", End: "last" };
for (const [id, target] of Object.entries(steps)) one(`#${id}`).onclick = () => show(target());
one("#step").oninput = (event) => show(event.target.valueAsNumber);
onkeydown = (event) => {
  if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  show(steps[keys[event.key]]());
};
const firstMove = one("#step").valueAsNumber + 1;
onhashchange = () => show((parseInt(location.hash.slice(1)) || firstMove) - 1);
onhashchange();
