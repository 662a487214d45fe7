"""Stands for a notebook's page: it gives a widget's own script the model that anywidget would, tied to the widget."""

from pathlib import Path

PAGE = """<!doctype html><link rel="icon" href="data:,"><script>
const models = {};
async function show(id, script, state) {
  const listeners = {};
  const emit = (event, ...values) => listeners[event]?.forEach((listener) => listener(...values));
  models[id] = { state, emit };
  const model = {
    get: (key) => state[key],
    set(key, value) { state[key] = value; emit(`change:${key}`); },
    save_changes: () => toKernel(id, "update", { selected: state.selected }),
    send: async (content) => emit("msg:custom", await toKernel(id, "custom", content)),
    on: (event, listener) => (listeners[event] ??= []).push(listener),
  };
  const module = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  module.default.render({ model, el: document.body.appendChild(Object.assign(document.createElement("div"), { id })) });
}
function change(id, key, value) { models[id].state[key] = value; models[id].emit(`change:${key}`); }
</script><body>"""


class WidgetHost:
    def __init__(self, page):
        self.page = page
        self.widgets = {}
        Path("notebook.html").write_text(PAGE)
        page.expose_function("toKernel", self.to_kernel)
        page.goto(Path("notebook.html").resolve().as_uri())

    def to_kernel(self, key, method, content):
        widget, sent = self.widgets[key], []
        widget.send = sent.append
        widget._handle_msg(
            {"content": {"data": {"method": method, "state": content, "content": content}}, "buffers": []}
        )
        return sent[0] if sent else None

    def show(self, widget):
        """Returns its frame, in place of the one before."""
        key = f"widget{len(self.widgets)}"
        self.widgets[key] = widget
        state = widget.get_state()
        self.page.evaluate("document.body.replaceChildren()")
        self.page.evaluate("(all) => show(...all)", [key, state["_esm"], state])
        return self.page.frame_locator(f"#{key} iframe")

    def sync(self, widget, trait):
        key = next(key for key, known in self.widgets.items() if known is widget)
        self.page.evaluate("(all) => change(...all)", [key, trait, getattr(widget, trait)])

    def show_html(self, html):
        self.page.evaluate("(html) => { document.body.innerHTML = html }", html)
        return self.page.frame_locator("iframe")
