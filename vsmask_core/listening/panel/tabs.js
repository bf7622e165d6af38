// Draws the states that tab.py sends. It follows player.js and recorder.js in one module.

const TITLES = { compare: "Compare", own_voice: "Your voice" };
const PATIENCE_MS = 1000;
const NO_ANSWER =
  "Waiting for the kernel, which may be busy with a cell. If it was restarted, run the notebook again.";

function describe({ reason, done, total, unit }) {
  return done ? `${reason}: ${done}${total >= done ? ` of ${total}` : ""} ${unit}` : `${reason}…`;
}

function makeTab(name, model) {
  const [menus, notes] = [element("div", { className: "menus" }), element("div", { role: "status" })];
  const [bar, reason] = [element("progress"), element("span")];
  const progress = element("div", { className: "working", hidden: true }, bar, reason);
  const silence = element("p", { className: "warning", role: "alert", hidden: true }, NO_ANSWER);
  const caption = element("p", { className: "caption" });
  const player = makePlayer(send);
  const recorder = name === "own_voice" ? makeRecorder(send, player.clear) : null;
  const node = element("div", { role: "tabpanel" }, menus, recorder?.node ?? "", notes, progress, silence);
  node.append(caption, player.node);
  let unanswered = null; // the id of the last request
  let patience;

  function send(message, buffers) {
    if (!unanswered) patience = setTimeout(() => (silence.hidden = false), PATIENCE_MS);
    unanswered = String(Math.random());
    model.send({ ...message, tab: name, id: unanswered }, undefined, buffers);
  }

  function makeMenu(title) {
    const select = element("select", { name: title });
    select.onchange = () => {
      // Here and now, since the kernel may take minutes to hear of it.
      player.node.classList.add("outdated");
      player.pause();
      send({ action: "choose", name: title, label: select.value });
    };
    return element("label", {}, title, select);
  }

  /** In place, so that a menu keeps the focus and stays open while progress comes in. */
  function drawMenus(wanted) {
    const titleOf = (label) => label.lastChild.name;
    [...menus.children].filter((label) => !(titleOf(label) in wanted)).forEach((label) => label.remove());
    Object.entries(wanted).forEach(([title, [options, chosen]], place) => {
      const there = menus.children[place];
      const label = there && titleOf(there) === title ? there : menus.insertBefore(makeMenu(title), there ?? null);
      const select = label.lastChild;
      if (JSON.stringify([...select.options].map(({ value }) => value)) !== JSON.stringify(options)) {
        select.replaceChildren(...options.map((text) => new Option(text, text)));
      }
      if (select.value !== chosen) select.value = chosen;
    });
  }

  function receive(state, buffers) {
    if (state.download) return player.save(state.download, buffers[0]);
    if (state.reply_to === unanswered) unanswered = null;
    // Until the kernel has heard every request, its menus would undo the user's choice.
    if (!unanswered) {
      clearTimeout(patience);
      silence.hidden = true;
      drawMenus(state.menus);
      player.node.classList.toggle("outdated", state.outdated);
    }
    const lines = [...paragraphs(state.notes), ...paragraphs([...(state.warnings ?? []), state.notice], "warning")];
    // Only when they change, or a screen reader would say them again at every step of a fit.
    if (notes.textContent !== lines.map((line) => line.textContent).join("")) notes.replaceChildren(...lines);
    progress.hidden = !state.progress;
    if (state.progress) {
      const { done, total } = state.progress;
      reason.textContent = describe(state.progress);
      if (done && total >= done) bar.value = done / total;
      else bar.removeAttribute("value");
    }
    caption.textContent = state.caption && `${state.outdated ? "Earlier result" : "Result"}: ${state.caption}`;
    recorder?.update(state);
    if (state.view) player.show(state.view, buffers);
  }

  function close() {
    clearTimeout(patience);
    recorder?.stop();
    player.clear();
  }

  return { node, send, receive, close, pause: player.pause };
}

function render({ model, el }) {
  const tabs = Object.fromEntries(Object.keys(TITLES).map((name) => [name, makeTab(name, model)]));
  const buttons = Object.entries(TITLES).map(([name, title]) =>
    element("button", { role: "tab", name, onclick: () => open(name) }, title),
  );

  function open(chosen) {
    for (const button of buttons) {
      button.ariaSelected = button.name === chosen;
      tabs[button.name].node.hidden = button.name !== chosen;
      tabs[button.name].pause();
    }
  }

  const receive = (message, buffers) => tabs[message.tab].receive(message, buffers);
  const panels = Object.values(tabs).map(({ node }) => node);
  el.append(element("div", { className: "vsmask-panel" }, element("div", { role: "tablist" }, ...buttons), ...panels));
  open("compare");
  model.on("msg:custom", receive);
  Object.values(tabs).forEach((tab) => tab.send({ action: "hello" }));
  return () => {
    model.off("msg:custom", receive);
    Object.values(tabs).forEach((tab) => tab.close());
  };
}

export default { render };
