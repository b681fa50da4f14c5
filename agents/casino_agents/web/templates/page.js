const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
// A button with the attribute `disabled` would drop the keyboard's focus.
const enable = (button, isOn) => button.setAttribute("aria-disabled", !isOn);

one("#teach").onclick = () => one("#lesson").showModal();

