// Each position is a <template>. The address's #number names the move in view.
const frames = all("template");
const list = one(".moves");
const last = frames.length - 1;
const mistakes = [...list.children].flatMap((line, index) => (line.matches(".own:has(.mark)") ? [index] : []));
const targets = {
  first: () => 0,
  back: () => Math.max(step - 1, 0),
  next: () => Math.min(step + 1, last),
  last: () => last,
  mistake: () => mistakes.find((index) => index > step) ?? step,
};
const keys = { Home: "first", ArrowLeft: "back", ArrowRight: "next", End: "last" };
const buttons = Object.keys(targets).flatMap((id) => all(`#${id}`));
const firstMove = one("#step").valueAsNumber + 1;
let step = 0;

function show(wanted) {
  step = Math.max(0, Math.min(last, wanted));
  const [picture, message] = frames[step].content.cloneNode(true).children;
  one("#board").replaceChildren(picture);
  one("#message").replaceChildren(message);
  one("#step").value = step;
  for (const button of buttons) enable(button, targets[button.id]() !== step);
  one("[aria-current]")?.removeAttribute("aria-current");
  list.children[step]?.setAttribute("aria-current", "step");
  bringIntoView(list.children[step] ?? list.lastElementChild);
  for (const sheet of all("[data-round]")) {
    sheet.hidden = Number(sheet.dataset.round) > Number(frames[step].dataset.rounds);
  }
  history.replaceState(null, "", `#${step + 1}`);
}

// By as little as will do. scrollIntoView would move the whole page too.
function bringIntoView(line) {
  if (!line) return;
  const least = line.offsetTop + line.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(line.offsetTop, Math.max(list.scrollTop, least));
}

for (const button of buttons) button.onclick = () => show(targets[button.id]());
one("#step").oninput = (event) => show(event.target.valueAsNumber);
onkeydown = (event) => {
  if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey || one("dialog[open]")) return;
  event.preventDefault();
  show(targets[keys[event.key]]());
};
onhashchange = () => show((parseInt(location.hash.slice(1)) || firstMove) - 1);
onhashchange();
