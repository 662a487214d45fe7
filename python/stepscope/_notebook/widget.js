// The widget's view: a frame with the web UI, whose messages go to the kernel and back. web/src/notebook/kernel.ts is
// the other end.
const SHARED = ["_name", "_selection", "_edition", "selected"];

function notebookTheme() {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "true" ? "light" : "dark";
  return vscodeThemeKind && (vscodeThemeKind.endsWith("light") ? "light" : "dark");
}

function render({ model, el }) {
  const frame = document.createElement("iframe");
  frame.title = `stepscope: ${model.get("_name")}`;
  frame.sandbox = model.get("_sandbox");
  frame.style.cssText = "display:block;width:100%;height:160px;border:0";
  frame.srcdoc = model.get("_page");

  const tell = (message) => frame.contentWindow?.postMessage(message, "*");
  const passReply = (reply) => tell({ reply });
  function passState() {
    const [name, selection, edition, selected] = SHARED.map((key) => model.get(key));
    tell({ state: { name, selection, edition, selected, theme: notebookTheme() } });
  }

  function hear({ source, data }) {
    if (source !== frame.contentWindow) return;
    if (data.ready) passState();
    if (data.height) frame.style.height = `${Number(data.height)}px`;
    if (data.question) model.send(data.question);
    if ("selected" in data) {
      model.set("selected", data.selected);
      model.save_changes();
    }
  }

  addEventListener("message", hear);
  model.on("msg:custom", passReply);
  for (const key of SHARED) model.on(`change:${key}`, passState);
  el.append(frame);
  return () => {
    removeEventListener("message", hear);
    model.off("msg:custom", passReply);
    for (const key of SHARED) model.off(`change:${key}`, passState);
  };
}

export default { render };
