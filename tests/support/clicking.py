"""Using a page in a browser as a person would."""

from collections import defaultdict

_CONTROLS = "button, select, input, a, summary, [role=button]"
# Controls of a kind, such as all hand cards, share a name.
_WATCH = f"""{{
  const nameOf = (control) => [
    control.closest("dialog")?.id,
    control.id || ("hand" in control.dataset && "hand card")
      || ("table" in control.dataset && "table item")
      || (control.matches("button") ? control.textContent : control.localName),
  ].join(" ").trim();
  const note = (kind, controls) => record(kind, location.href.split("#")[0], controls.map(nameOf));
  const noteAll = () => note("seen", [...document.querySelectorAll("{_CONTROLS}")]);
  // Until the whole page has arrived, a button may lack the text that names it.
  addEventListener("DOMContentLoaded", () => {{
    noteAll();
    new MutationObserver(noteAll).observe(document, {{ childList: true, subtree: true }});
  }});
  for (const kind of ["pointerdown", "change"]) addEventListener(kind, ({{ target }}) => {{
    if (target.closest("{_CONTROLS}")) note("used", [target.closest("{_CONTROLS}")]);
  }}, true);
}}"""


class Controls:
    """Watches which controls each address shows, and which of them get used."""

    def __init__(self, page):
        self.names = defaultdict(set)
        page.expose_function("record", lambda kind, at, names: self.names[kind, at].update(names))
        page.add_init_script(_WATCH)

    def unused(self, address):
        assert self.names["seen", address]
        return self.names["seen", address] - self.names["used", address]


def open_past_the_lesson(page, address):
    page.goto(address)
    press(page, "Close")


def press(page, name):
    """Click the button of that name, in the open dialog if there is one."""
    page.wait_for_load_state()  # a page that is still arriving shows buttons that do nothing yet
    within = page.locator("dialog[open]") if page.is_visible("dialog[open]") else page
    within.get_by_role("button", name=name, exact=True).click()


def cards_at(page, place, which=""):
    script = f"items => items.flatMap(item => item.dataset.{place}.split(' '))"
    return set(page.eval_on_selector_all(f"[data-{place}]{which}", script))


def pick(page, card, *table):
    page.click(f"[data-hand='{card}']")
    for item in table:
        page.click(f"[data-table~='{item}']")


def top_of(page, selector):
    script = "item => item.getBoundingClientRect().top + scrollY"
    return page.eval_on_selector(selector, script)


def assert_sound(page, *together):
    """Check that ids are unique, nothing sticks out sideways, and `together` fit on one screen."""
    ids = page.eval_on_selector_all("[id]", "items => items.map(item => item.id)")
    assert len(ids) == len(set(ids))
    script = "items => items.some(item => item.scrollWidth > item.clientWidth)"
    assert not page.eval_on_selector_all("html, dialog[open]", script)
    for selector in together:
        height = page.locator(selector).bounding_box()["height"]
        assert top_of(page, selector) + height <= page.viewport_size["height"], selector
